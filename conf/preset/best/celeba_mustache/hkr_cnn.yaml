# @package _global_
defaults:
  - best/celeba_mustache/shared
  - _self_
# A small margin keeps the accuracy, and a small lambda lets the KR term push easy faces far out.
model:
  margin: 0.4
  rare_margin: 0.1
  lam: 11
  lr: 0.035

# @package _global_
defaults:
  - paper/celeba_mustache/vgg
  - _self_
model:
  lam: 20
  lr: 0.003

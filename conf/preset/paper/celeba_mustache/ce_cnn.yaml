# @package _global_
defaults:
  - paper/celeba_mustache/vgg
  - _self_
model:
  lr: 0.001

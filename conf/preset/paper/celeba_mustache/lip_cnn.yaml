# @package _global_
defaults:
  - paper/celeba_mustache/vgg

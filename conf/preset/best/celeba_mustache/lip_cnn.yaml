# @package _global_
defaults:
  - best/celeba_mustache/shared
  - _self_
model:
  stop_on: val_balanced_accuracy

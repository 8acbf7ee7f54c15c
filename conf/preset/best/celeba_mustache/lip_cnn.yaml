# @package _global_
defaults:
  - best/celeba_mustache/shared
  - _self_
model:
  keep_best: val_balanced_accuracy

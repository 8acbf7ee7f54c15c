# @package _global_
defaults:
  - best/celeba_mustache/shared
  - _self_
model:
  lr: 0.002
  keep_best: val_balanced_accuracy
trainer:
  max_epochs: 10  # it overfits from there on

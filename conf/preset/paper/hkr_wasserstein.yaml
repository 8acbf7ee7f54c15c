# @package _global_
model:
  lr: 0.05

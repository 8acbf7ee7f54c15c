# @package _global_
model:
  layers: D256-D128-D64
  lr: 0.1

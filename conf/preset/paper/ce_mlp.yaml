# @package _global_
model:
  layers: D128-D64-D32
  lr: 0.01

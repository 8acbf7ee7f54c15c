# @package _global_
model:
  layers: D128-D64-D32
  constraint: bjorck
  activation: fullsort
  lam: 10
  lr: 0.03

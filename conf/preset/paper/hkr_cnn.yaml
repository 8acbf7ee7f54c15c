# @package _global_
model:
  layers: C32-C32-P-C64-C64-C64-P-D128
  constraint: bjorck
  activation: fullsort
  conv_activation: groupsort2
  lam: 10
  lr: 0.01

# @package _global_
model:
  layers: C32-C32-P-C64-C64-C64-P-D128
  lr: 0.003

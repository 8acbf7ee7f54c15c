# @package _global_
model:
  layers: C16-C16-P-C32-C32-C32-P-C128-C128-C128-P-C256-C256-C256-P-D128-D64-D32
  batch_size: 64

# @package _global_
model:
  layers: U-C16-U-C32-D128-D128
  lam: 40
  margin: 1
  lr: 0.1
trainer:
  max_epochs: 8

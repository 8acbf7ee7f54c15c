# @package _global_
model:
  layers: U-C16-C16-U-C64-C64-D128
  lam: 20
  margin: 1
trainer:
  max_epochs: 8

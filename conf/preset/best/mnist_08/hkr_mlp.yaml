# @package _global_
model:
  layers: D128-D128-D128-D128
  lam: 20
  margin: 1
  lr: 0.1
trainer:
  max_epochs: 15

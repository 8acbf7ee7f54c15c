# @package _global_
model:
  layers: D64-D64-D64-D64
  lam: 100
  margin: 1
trainer:
  max_epochs: 40

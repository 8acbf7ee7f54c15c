# @package _global_
model:
  layers: D128-D64-D32
  lam: 10
  margin: 1
trainer:
  max_epochs: 10

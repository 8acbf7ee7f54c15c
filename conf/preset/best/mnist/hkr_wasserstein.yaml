# @package _global_
model:
  layers: D256-D256-D256
  lam: .inf
  margin: 0.075
  temperature: 0.02
  lr: 0.05
  batch_size: 512
trainer:
  max_epochs: 30

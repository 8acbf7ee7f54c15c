# @package _global_
model:
  layers: U-C16-C16-U-C32-C32-D256-D256
  lam: .inf
  margin: 1.7
  temperature: 0.25
  batch_size: 256
trainer:
  max_epochs: 5

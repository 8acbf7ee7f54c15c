# @package _global_
model:
  layers: D256-D256-D256-D256
  lam: .inf
  margin: 1.7
  temperature: 0.25
  lr: 0.08

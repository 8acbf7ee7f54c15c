# @package _global_
model:
  lam: .inf
  margin: 0.5
  temperature: 0.15

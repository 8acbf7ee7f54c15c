# @package _global_
# The highest certified accuracy on MNIST at the L2 radius 1.58.
defaults:
  - override /data: mnist
  - override /model: hkr_mlp

model:
  layers: D256-D256-D256-D256-D256-D256-D256-D256-D256-D256-D256-D256
  lam: .inf
  margin: 2.1
  temperature: 0.25
  lr: 0.05
  batch_size: 1024
trainer:
  max_epochs: 60
evaluation:
  radii: [1.58]

# @package _global_
# Accuracy with a large mean radius on Fashion-MNIST.
defaults:
  - override /data: fashion_mnist
  - override /model: hkr_mlp

model:
  layers: D256-D256-D256-D256-D256-D256-D256-D256
  lam: .inf
  margin: 0.55
  temperature: 0.17
  lr: 0.06
  batch_size: 1024
trainer:
  max_epochs: 50

# @package _global_
# Accuracy with a large mean radius on Fashion-MNIST.
defaults:
  - override /data: fashion_mnist
  - override /model: hkr_cnn

model:
  layers: U-C16-C16-U-C64-C64-D256-D256-D256
  margin: 0.47
  lr: 0.04
  batch_size: 512
trainer:
  max_epochs: 12

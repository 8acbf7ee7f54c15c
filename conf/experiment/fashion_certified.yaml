# @package _global_
# Accuracy with a large mean radius on Fashion-MNIST.
defaults:
  - override /data: fashion_mnist
  - override /model: hkr_cnn

model:
  layers: U-C16-C16-U-C32-C32-D256-D256-D256-D256-D256-D256-D256-D256
  margin: 0.42
  lr: 0.04
  batch_size: 512
augment:
  flip: true
  splice: 0.35
trainer:
  max_epochs: 40

# @package _global_
# A CNN that withstands the Wasserstein attacks on MNIST at eps 0.3.
defaults:
  - override /data: mnist
  - override /model: ce_cnn
  - override /adversary: wasserstein

model:
  layers: U-C32-C32-U-C64-C64-D256
  optimizer: muon
  lr: 0.03
  momentum: 0.9
  batch_size: 128
adversary:
  eps: 0.33
  steps: 4
  warmup: 0.1
trainer:
  max_epochs: 22

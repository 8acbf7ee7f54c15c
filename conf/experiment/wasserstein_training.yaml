# @package _global_
# A CNN that withstands the Wasserstein attacks on MNIST at eps 0.3.
defaults:
  - override /data: mnist
  - override /model: ce_cnn
  - override /adversary: wasserstein

adversary:
  eps: 0.33
  steps: 4
  warmup: 0.1
trainer:
  max_epochs: 20

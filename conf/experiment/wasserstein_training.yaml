# @package _global_
# A CNN that withstands the Wasserstein attacks on MNIST at eps 0.3.
defaults:
  - override /data: mnist
  - override /model: ce_cnn
  - override /adversary: wasserstein

# With less decay or a weaker adversary, it learns to resist the training images or that adversary alone.
model:
  weight_decay: 0.12
  batch_size: 256
augment:
  rotate: 4
  zoom: 0.03
adversary:
  eps: 0.31
  warmup: 0.1
trainer:
  max_epochs: 22

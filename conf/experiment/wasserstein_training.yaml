# @package _global_
# A CNN that withstands the Wasserstein attacks on MNIST at eps 0.3.
defaults:
  - override /data: mnist
  - override /model: ce_cnn
  - override /adversary: wasserstein

# Without the decay and the augmentation, it learns to be robust on the training images alone.
model:
  weight_decay: 0.05
  batch_size: 256
augment:
  rotate: 6
  zoom: 0.05
  elastic: 0.9
adversary:
  eps: 0.32
  steps: 3  # enough for these layers; check with `hkr attack` if you change them
  step_size: 30
  warmup: 0.1
trainer:
  max_epochs: 40

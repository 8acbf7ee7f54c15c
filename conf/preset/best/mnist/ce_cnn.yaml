# @package _global_
model:
  layers: U-C32-C32-U-C64-C64-D256
  optimizer: muon
  lr: 0.03
  momentum: 0.9
trainer:
  max_epochs: 3

# @package _global_
model:
  layers: U-C16-U-C48-C48-U-C96-C96-U-C96-D128
augment:
  shift: 2
  flip: true
  jitter: 0.05
  splice: 0.6
trainer:
  max_epochs: 30
evaluation:
  validations: 6
  validation_samples: 4000

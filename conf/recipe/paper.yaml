# @package _global_
# The training of Serrurier and others (2020). docs/paper.md says which settings the paper leaves open.
recipe: paper
model:
  optimizer: adam
  schedule: linear
  batch_size: 256
  init: random
  margin: 1
  conv_factor: tight
trainer:
  max_epochs: 50
  precision: 32-true

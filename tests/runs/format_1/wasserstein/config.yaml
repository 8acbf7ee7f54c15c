seed: 0
threads: null
checkpoint_seconds: 30.0
recipe: best
data:
  source: npz
  seed: 0
  path: images.npz
  label: null
  kind: null
  test_fraction: 0.2
  val_fraction: 0.1
model:
  name: hkr_wasserstein
  loss: hinge_kr
  family: mlp
  layers: D6
  network: null
  embedding: 6
  constraint: orthogonal
  bjorck_steps: 15
  conv_factor: strict
  activation: halfabs
  conv_activation: null
  init: data
  lam: 200.0
  margin: 0.0714
  rare_margin: 0.25
  margin_warmup: 0.0
  temperature: null
  optimizer: muon
  lr: 0.05
  momentum: 0.8
  schedule: linear
  batch_size: 256
  balance: true
  stop_on: null
augment:
  shift: 0.0
  rotate: 0.0
  zoom: 0.0
  flip: false
  jitter: 0.0
adversary:
  name: none
  eps: 0.0
  steps: 1
  warmup: 0.0
  window: 5
  step_size: null
trainer:
  max_epochs: 20
  accelerator: auto
  devices: 1
  num_nodes: 1
  strategy: auto
  precision: auto
  enable_progress_bar: false
  check_val_every_n_epoch: null
logger:
  name: csv
  project: hkr
  entity: null
  offline: false
  save_dir: null
evaluation:
  validations: 10
  validation_samples: 2000
  attack_samples: 500
  attack_validation: false
  wasserstein: true
  baseline: false
  report: false
  radii: []

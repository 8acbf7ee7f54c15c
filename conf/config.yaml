defaults:
  - _self_
  - data: mnist_08
  - model: hkr_mlp
  - recipe: best
  - optional variant: ${recipe}/${model}
  - optional preset: ${recipe}/${data}/${model}
  - adversary: none
  - logger: csv
  - experiment: null
  - cluster: null

seed: 0
out: null  # the run folder; null is a new one under outputs/
resume: false  # continue an unfinished run that has the same settings
overwrite: false  # replace the run in `out`
threads: null  # for torch on the CPU; null leaves its default
cuda_graphs: false  # replay the training step on one GPU; see docs/training.md
checkpoint_seconds: 30  # the least time between two checkpoints

# These are the defaults for your own data. Each model, and each public data set, changes some.
model:
  layers: auto  # such as C32-C32-P-D128: 3x3 convolution, 2x2 average pooling, dense; U unshuffles
  network: null  # your own builder in place of `layers`, as my_module.build
  embedding: null  # features of a Wasserstein embedding before `layers`; radii are then in pixels
  constraint: orthogonal  # orthogonal, bjorck, spectral or none
  bjorck_steps: 15
  conv_factor: strict  # for bjorck and spectral convolutions: strict (k), or tight (the paper's Λ)
  activation: halfabs  # halfabs, maxmin, groupsort2, fullsort, relu or prelu
  conv_activation: null  # after convolutions; null is `activation`
  init: data  # data (square layers as the identity, inputs and scores centred) or random
  lam: auto  # λ, the weight of the hinge; 0 is the KR classifier, inf the hinge alone
  margin: auto  # where the hinge sits, in the units of the radius
  rare_margin: auto  # a class's margin goes as its size to minus this power; auto is 0 unless margin=auto
  margin_warmup: 0  # the part of training over which the margin grows
  temperature: null  # softens the hinge, or divides the logits of cross-entropy
  optimizer: muon  # muon or adam
  lr: 0.05
  momentum: 0.8  # of muon
  weight_decay: 0  # decoupled; orthogonal layers are not affected
  schedule: linear  # linear, one_cycle or constant
  batch_size: auto  # over all processes together
  balance: true  # every batch holds the classes in equal parts
  keep_best: null  # keep the best validated weights: val_balanced_accuracy, val_certified_accuracy, val_radius

augment:  # images only
  shift: 0  # pixels
  rotate: 0  # degrees
  zoom: 0  # a fraction
  flip: false  # left to right
  jitter: 0  # brightness and contrast, a fraction
  splice: 0  # the share of images that take one side from another of their class

trainer:
  max_epochs: auto
  accelerator: auto
  devices: 1
  num_nodes: 1
  strategy: auto
  precision: auto  # of training alone; auto is bf16-mixed where that is faster
  enable_progress_bar: true

evaluation:
  validations: 10  # times in a run
  validation_samples: 2000
  attack_samples: 500  # test samples for DeepFool; 0 is none
  attack_validation: false  # DeepFool at each validation too
  wasserstein: true  # the exact W1 between two classes
  baseline: true  # logistic regression
  report: true
  radii: []  # more radii for certified accuracy; validation uses the first, or else the margin

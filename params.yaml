# Settings of `dvc repro`; docs/paper.md explains them.
profile: quick  # quick, paper (the full protocol, for a GPU) or toy (for tests). A stage's own comes first.
max_seeds: null  # a cap on every row's seeds

# DVC does not watch these.
jobs:
  workers: 2  # processes that train at once
  accelerator: auto  # auto, cpu or gpu
  retrain_when_code_changes: true  # false keeps a finished run as long as its config is the same

# Each group of rows has a budget:
#   seeds      default 1; 0 leaves the rows out
#   epochs     default: the recipe's
#   steps      the most steps in an epoch; default: all
#   attacked   test images for DeepFool; default 0
#   overrides  further keys for `hkr train`

table1:
  profile: null
  quick:
    mnist: {epochs: 50, attacked: 500}
    mnist_default: {attacked: 500}
    celeba: {epochs: 1, steps: 30, attacked: 16, overrides: [evaluation.validations=0]}
    celeba_default: {epochs: 10, attacked: 500}
  paper:
    mnist: {seeds: 10, epochs: 50, attacked: 500}
    mnist_default: {seeds: 10, attacked: 500}
    celeba: {seeds: 10, epochs: 50, attacked: 500}
    celeba_default: {seeds: 10, attacked: 500}
  toy:
    mnist: &toy_mlp {epochs: 1, steps: 4, attacked: 8, overrides: [model.layers=D8]}
    mnist_default: *toy_mlp
    celeba: &toy_cnn {epochs: 1, steps: 2, attacked: 8, overrides: [model.layers=P-P-C2-P-D4]}
    celeba_default: *toy_cnn

table3:
  profile: null
  quick:
    moons: {seeds: 2, epochs: 20}
    mlp: &quick_mlp {seeds: 2, epochs: 8}
    cnn: {epochs: 1, steps: 120, overrides: [model.batch_size=64, evaluation.validations=0]}
  paper:
    moons: &full {seeds: 10, epochs: 50}
    mlp: *full
    cnn: *full
  toy:
    moons: *toy_mlp
    mlp: *toy_mlp
    cnn: *toy_cnn

moons:  # Figs. 1 and 2
  profile: null
  quick: {lam: 100, mlp: {epochs: 50}}
  paper: {lam: 100, mlp: {epochs: 50}}
  toy: {lam: 100, mlp: *toy_mlp}

fig3:  # its MLPs are Table 1's
  profile: null
  quick: {cnn: {epochs: 1, steps: 160, attacked: 200, overrides: [model.batch_size=64, evaluation.validations=0]}}
  paper: {cnn: {epochs: 50, attacked: 500}}
  toy: {cnn: *toy_cnn}

fig8:
  profile: null
  quick: {lams: [0, 1, 10, 50, 200], mlp: *quick_mlp}
  paper: {lams: [0, 1, 2, 5, 10, 20, 50, 100, 200], mlp: *full}
  toy: {lams: [0, 10], mlp: {<<: *toy_mlp, seeds: 2}}

fig9:
  profile: null
  quick: {bjorck_steps: [0, 1, 5, 15], mlp: *quick_mlp}
  paper: {bjorck_steps: [0, 1, 2, 5, 10, 15, 30], mlp: *full}
  toy: {bjorck_steps: [0, 15], mlp: *toy_mlp}

wasserstein:
  profile: null
  quick:
    data: mnist
    standard: {epochs: 1}
    linf: {epochs: 1}
    wasserstein: {epochs: 3}
    hkr: {epochs: 5}
    hkr_wasserstein: {epochs: 10}
    images: 200
    wasserstein_eps: &wasserstein_eps [0.1, 0.3, 0.5]
    linf_eps: &linf_eps [0.03, 0.1, 0.3]
    attack_steps: {wasserstein: 30, sinkhorn: 10, pgd_linf: 20}
  paper:
    data: mnist
    standard: {seeds: 10}
    linf: {seeds: 10}
    wasserstein: {seeds: 10}
    hkr: {seeds: 10}
    hkr_wasserstein: {seeds: 10}
    images: 1000
    wasserstein_eps: *wasserstein_eps
    linf_eps: *linf_eps
    attack_steps: {wasserstein: 100, sinkhorn: 30, pgd_linf: 100}
  toy:
    data: mnist_08
    standard: *toy_mlp
    linf: *toy_mlp
    wasserstein: {<<: *toy_mlp, steps: 1}
    hkr: *toy_mlp
    hkr_wasserstein: {<<: *toy_mlp, attacked: 0}
    images: 4
    wasserstein_eps: [0.01, 0.3]
    linf_eps: [0.01]
    attack_steps: {wasserstein: 2, sinkhorn: 2, pgd_linf: 2}

# The groups of `hkr train`. Its keys and their defaults are typed, and `hkr train --help` lists them.
defaults:
  - hkr_defaults
  - _self_
  - data: mnist_08
  - model: hkr_mlp
  - recipe: best
  - adversary: none
  - logger: csv
  - experiment: null
  - cluster: null

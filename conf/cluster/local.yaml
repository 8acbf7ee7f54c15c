# @package _global_
# The launcher of cluster=slurm on this machine, to try a sweep out. All its jobs start at once.
defaults:
  - override /hydra/launcher: submitit_local

hydra:
  launcher:
    timeout_min: 240
threads: 1

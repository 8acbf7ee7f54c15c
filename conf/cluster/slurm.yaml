# @package _global_
# A sweep as a SLURM array, one task for each device. It needs hydra-submitit-launcher.
defaults:
  - override /hydra/launcher: submitit_slurm

hydra:
  launcher:
    partition: null
    timeout_min: 240
    nodes: ${trainer.num_nodes}
    tasks_per_node: ${trainer.devices}
    gpus_per_node: ${trainer.devices}
    cpus_per_task: 2
    mem_gb: 16

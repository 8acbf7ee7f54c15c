name: wandb
project: hkr
entity: null
offline: false  # true keeps everything on this machine, for `wandb sync` later
save_dir: null  # where the wandb/ folder goes; null is outputs/

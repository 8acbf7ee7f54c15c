name: wasserstein
eps: 0.3  # pixels moved per unit of image mass
steps: 6  # with 2 or 3, some networks learn to mislead the attack and stay fragile
step_size: 20
warmup: 0.2  # the part of training over which eps grows
window: 5  # mass moves within a square of this odd size

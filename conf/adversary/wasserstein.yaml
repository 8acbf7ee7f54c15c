name: wasserstein
eps: 0.35  # pixels moved per unit of image mass
steps: 3
warmup: 0.2  # the part of training over which eps grows
window: 5  # mass moves within a square of this odd size

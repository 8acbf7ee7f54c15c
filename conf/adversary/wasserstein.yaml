name: wasserstein
eps: 0.3  # pixels moved per unit of image mass
steps: 3
step_size: 40  # a robust model is attacked best by a few large steps
warmup: 0.2  # the part of training over which eps grows
window: 5  # mass moves within a square of this odd size

name: linf
eps: 0.1  # in the units of the network's input
steps: 5
warmup: 0.3  # the part of training over which eps grows

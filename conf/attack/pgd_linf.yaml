name: pgd_linf
eps: null  # one L-infinity radius or a list; null picks six to suit the run
steps: 40  # for each radius
clip: true  # keep examples in the pixel range

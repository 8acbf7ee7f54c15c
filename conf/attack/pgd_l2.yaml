name: pgd_l2
eps: null  # one L2 radius or a list; null picks six to suit the run
steps: 40  # for each radius
clip: true  # keep examples in the pixel range

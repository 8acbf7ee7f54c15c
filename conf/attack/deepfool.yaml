name: deepfool
eps: null  # the L2 radii at which to report accuracy; null picks six to suit the run
steps: 50  # the most for one sample
clip: null  # true keeps examples in the pixel range, which lengthens them

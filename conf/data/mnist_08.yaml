# MNIST 0 against 8, with pixels in [-1, 1]. Ships in the package.
source: mnist_08
seed: ${seed}  # draws the validation split

# scikit-learn's two moons, ten times as large.
source: two_moons
seed: ${seed}
samples: 4000  # training points
noise: 0.05  # before the scaling

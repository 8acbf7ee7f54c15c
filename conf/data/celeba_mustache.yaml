# CelebA's men with and without a moustache, on the official split, with pixels in [-1, 1].
source: celeba_mustache
seed: ${seed}
root: null  # holds celeba/; null is $HKR_DATA, else the user's cache folder
download: false  # true accepts CelebA's licence (non-commercial research only), and needs gdown
size: 64  # the side of the network's input
crop: [25, 60, 128, 128]  # left, top, width, height in the 178x218 image; null keeps all of it

# CIFAR-10: ten classes, with pixels in [0, 1].
source: cifar10
seed: ${seed}  # draws the validation split
root: null  # in torchvision's layout; null is $HKR_DATA, else the user's cache folder
download: true  # when the files are missing or damaged

# Your images: a folder a class, with or without train/, val/ and test/ above them.
source: folder
seed: ${seed}  # draws the splits
path: ???
size: null  # a side, or [height, width]; null keeps the usual shape, at most 64 on the longer side
channels: null  # 1 or 3; null is 1 when the images are grey
skip_unreadable: false  # true leaves out an unreadable image and names it; false stops at it
group: null  # subfolder keeps each subfolder of a class in one split; null does so from five a class; none is off
test_fraction: 0.2  # when the data brings no test split
val_fraction: 0.1  # of the rest, when it brings no validation split
splitting: auto  # plain draws the splits at random even where samples are copies of each other

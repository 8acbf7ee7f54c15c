# Your arrays: x and y, or x_train, y_train, x_test, y_test and perhaps x_val, y_val.
source: npz
seed: ${seed}  # draws the splits
path: ???
label: null  # the name of the label array, when it is not y, labels or target
kind: null  # vector, signal or image; null tells them from the shape
test_path: null  # a second file, which is the test split
group: null  # the array whose equal values share a split; null finds groups, subject or repeated ids; none is off
time: null  # the array of times, to test on the latest samples; null finds time or date; none is off
test_fraction: 0.2  # when the data brings no test split
val_fraction: 0.1  # of the rest, when it brings no validation split
splitting: auto  # plain draws the splits at random even where samples are copies of each other

defaults:
  - _self_
  - attack: deepfool

run: ???  # the run folder
# attack.eps: a radius or a list, such as [0.5,1,2]; by default six that suit the run
# attack.steps: of the attack, for each radius
# attack.clip: false lets examples leave the pixel range and a table's valid rows; DeepFool's null, the pixel range alone
# attack.window: the Wasserstein attacks move mass within a square of this odd size; by default it grows with eps
input: null  # anything that hkr certify reads; null is the run's test split
tolerance: null  # changes stay within it, such as '{age:2,income:5%,region:any}'; null is the run's own, none is none
samples: null  # all, or how many to draw; null is all of input, or 1,000 of the test split
batch_size: null  # null fits it to the size of a sample
seed: 0  # draws the samples
threshold: null  # predict the second of two classes above this probability, or a named one: '{yes:0.3}'; null is the run's own
costs: null  # what it costs to miss a sample of a class, such as '{fraud:20}'; the other classes cost 1
out: null  # the folder to write; null is a new name under outputs/
overwrite: false  # whether to replace the results in an existing folder
label: null  # the column or array of labels, if it is not named as in training; labels are optional
sheet: null  # of a workbook; null is the first that has the model's columns
encoding: null  # of a text table; null tells UTF-8, UTF-16 and Windows-1252 apart
decimal: null  # point or comma; needed only when the table does not show which
separator: null  # of a text table; null finds it
header: null  # false if the table's first row is data; null is as in training
quotes: null  # false reads quotes as plain text; null is as in training
missing: []  # marks of a gap, beside the usual ones and those of training
pixel_range: null  # black and white in an array of images, such as [0,1]; needed only when in doubt
allow_out_of_range: false  # true goes on when a column, or the images, lie mostly outside the training range
skip_unreadable: false  # true flags an unreadable image or row, and gives it no prediction; false stops at it

run: ???  # the run folder
input: null  # labelled samples, in any form that hkr certify reads; null is the run's test split
tolerance: null  # such as '{age:2,income:5%,region:any}', one number, or a YAML file; null is the run's own
require: null  # the least share of rows that must pass, such as 0.8, or the exit status is 3; null only measures
threshold: null  # predict the second of two classes above this probability, or a named one: '{yes:0.3}'; null is the run's own
costs: null  # what it costs to miss a sample of a class, such as '{fraud:20}'; the other classes cost 1
coverage: null  # of the prediction sets, such as 0.95, for a run that was trained with one; null is the run's own
coverage_radius: null  # the sets keep their coverage under any change of this size, in the radius's units
out: null  # the folder to write; null is a new name under outputs/
overwrite: false  # whether to replace the results in an existing folder
label: null  # the column or array of labels, if it is not named as in training
sheet: null  # of a workbook; null is the first that has the model's columns
encoding: null  # of a text table; null tells UTF-8, UTF-16 and Windows-1252 apart
decimal: null  # point or comma; needed only when the table does not show which
separator: null  # of a text table; null finds it
header: null  # false if the table's first row is data; null is as in training
quotes: null  # false reads quotes as plain text; null is as in training
missing: []  # marks of a gap, beside the usual ones and those of training
pixel_range: null  # black and white in an array of images, such as [0,1]; needed only when in doubt
allow_out_of_range: false  # true goes on when a column, or the images, lie mostly outside the training range
skip_unreadable: false  # true counts an unreadable image or row as one that does not pass; false stops at it

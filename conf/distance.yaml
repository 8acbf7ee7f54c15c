a: ???  # a folder of images, a table or an array
b: ???  # another of the same kind
label: null  # a column to leave out, such as the labels
standardise: false  # true measures tables and vectors in standard deviations, not in their own units
samples: 6000  # the most samples a side for the exact W1; 6000 is also the limit
steps: 400  # of training the network
confidence: 0.95  # of the lower bound's interval
seed: 0
out: null  # the JSON file to write; null is a new name under outputs/
overwrite: false  # whether to replace an existing file
sheet: null  # of a workbook
encoding: null  # of a text table; null tells UTF-8, UTF-16 and Windows-1252 apart
decimal: null  # point or comma; needed only when the table does not show which
separator: null  # of a text table; null finds it
header: null  # false if the table's first row is data
quotes: null  # false reads quotes as plain text
missing: []  # marks of a gap, beside the usual ones
pixel_range: null  # black and white in an array of images, such as [0,1]; needed only when in doubt

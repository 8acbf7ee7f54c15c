# Your table: CSV, TSV, Parquet or xlsx, with a header.
source: table
seed: ${seed}  # draws the splits
path: ???
label: null  # the column to predict; required
ignore: []  # columns to leave out
numeric: []  # columns to read as numbers, even if they look like identifiers
categorical: []  # columns to read as categories, whatever they hold
decimal: null  # point or comma; needed only when the file does not show which
encoding: null  # null tells UTF-8, UTF-16 and Windows-1252 apart
sheet: null  # of a workbook; null is the first that has the label column
test_fraction: null  # when the data brings no test split; null is 0.2, and at most 10,000 samples
val_fraction: null  # of the rest; null is 0.1, and at most 5,000 samples

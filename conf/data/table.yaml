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
test_fraction: 0.2  # when the data brings no test split
val_fraction: 0.1  # of the rest, when it brings no validation split

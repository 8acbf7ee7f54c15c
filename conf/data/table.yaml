# Your table: CSV, TSV, Parquet or Excel. docs/tables.md explains each key.
source: table
seed: ${seed}  # draws the splits
path: ???  # a file, or a folder with files named train and test
val_path: null  # a file of your own validation rows
test_path: null  # a file of your own test rows
label: null  # the column to predict; required
ignore: []  # columns to leave out
numeric: []  # columns to read as numbers, even if they look like identifiers or have a unit
categorical: []  # columns to read as categories, whatever they hold
missing: []  # marks of a gap beside the usual ones, such as ["<50",-999]
case: null  # keep or ignore the case of labels and categories; null keeps it only for codes such as AA and Aa
max_categories: null  # a column; null follows the size of the table
split: null  # the column that says train, val or test; null detects it, and none uses none
group: null  # likewise, the column whose equal values stay in one split, such as a patient
time: null  # likewise, the column by which the latest rows are the test
splitting: auto  # plain splits at random, whatever groups, times and copies there are
test_fraction: 0.2  # when the data brings no test split
val_fraction: 0.1  # of the rest, when it brings no validation split
sheet: null  # of a workbook; null is the first visible one that has the label column
encoding: null  # null reads UTF-8, UTF-16 and Windows-1252, and asks about any other
separator: null  # null finds a comma, semicolon, tab, bar or spaces
header: null  # false if the first row is data: the columns are then 0, 1, 2 and so on
quotes: null  # false reads quotes as plain text; true trusts every quoted cell
decimal: null  # point or comma; needed only when the file does not show which
rules: 2  # 1 reads as the runs of format 1 did

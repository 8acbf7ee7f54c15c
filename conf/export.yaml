run: ???  # the run folder
format: null  # onnx or pt2; null follows the suffix of out, else onnx
raw: false  # true takes your own columns, pixels or arrays, and adds probabilities and flags
out: null  # the file to write; null is a new name under outputs/
overwrite: false  # whether to replace an existing file

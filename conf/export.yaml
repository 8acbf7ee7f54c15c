run: ???  # the run folder
format: null  # onnx or pt2; null follows the suffix of out, else onnx
raw: false  # true takes your own columns, pixels or arrays, and adds probabilities and flags
threshold: null  # predict the second of two classes above this probability, or a named one: '{yes:0.3}'; null is the run's own
costs: null  # what it costs to miss a sample of a class, such as '{fraud:20}'; the other classes cost 1
out: null  # the file to write; null is a new name under outputs/
overwrite: false  # whether to replace an existing file

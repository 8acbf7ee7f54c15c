"""From a model's scores to probabilities, decisions and prediction sets, and the figures that judge them."""

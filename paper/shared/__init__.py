"""What the stages have in common: settings, training jobs and table writing."""

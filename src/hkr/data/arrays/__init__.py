"""Arrays: streaming them from files, and telling what their axes and values mean."""

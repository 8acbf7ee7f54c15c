"""Image files: finding them, and decoding them to pixels."""

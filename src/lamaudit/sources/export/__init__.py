"""Writing a model's codes to files, for other programs."""

"""The frozen encoders, one file a source of weights."""

"""Errors, settings, hashing, the store, the run folder, and results with their index."""

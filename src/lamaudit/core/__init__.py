"""Errors, hashing, settings, the store and the executors of keyed jobs."""

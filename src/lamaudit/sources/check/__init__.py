"""Trying a model or a recipe on tiny data."""

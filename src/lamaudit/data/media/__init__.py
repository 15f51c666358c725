"""Frames from videos, image files and arrays."""

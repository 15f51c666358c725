"""Recordings as a table of states and transitions."""

"""The audit: its cells, their scoring, and the one flow from codes to findings."""

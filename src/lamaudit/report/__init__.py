"""Pages, tables and figures, rendered from stored results."""

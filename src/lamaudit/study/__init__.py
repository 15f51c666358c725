"""From settings to cells, and from their scores to findings."""

"""The ``seeds`` experiment: paired effects in a table of scores, and the seeds that they need."""

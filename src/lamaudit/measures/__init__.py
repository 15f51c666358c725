"""Numbers computed from the codes of state pairs."""

"""lamaudit's own reference models."""

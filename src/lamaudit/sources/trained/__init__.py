"""Models that came trained."""

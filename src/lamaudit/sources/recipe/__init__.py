"""Models that a training function makes."""

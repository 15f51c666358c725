"""Statistics: arrays in, numbers out."""

FULL_SEEDS = 6
"""The fewest seeds with which the exact sign-flip p-value can reach 0.05."""

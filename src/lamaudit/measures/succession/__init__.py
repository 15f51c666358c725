"""Whether a code tells the true successor from an impostor."""

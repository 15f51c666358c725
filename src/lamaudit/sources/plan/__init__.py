"""Training elsewhere: a plan goes out, and codes come back."""

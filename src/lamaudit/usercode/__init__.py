"""Loading the code and weights that users bring: FILE.py:NAME, checkouts and checkpoints."""

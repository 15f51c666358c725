"""Real and destroyed pairings, and their triples."""

"""Files, locks, the store of keyed entries, and the run folder."""

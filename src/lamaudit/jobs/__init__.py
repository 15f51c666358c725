"""Jobs that fill the keys of a store, run by local workers or on Slurm."""

"""Where jobs run: in this process, in a pool of workers, or on Slurm."""

"""What a command shows while it runs: progress and tracebacks."""

"""Finding out what a data set's columns are, and how its rows line up with its frames."""

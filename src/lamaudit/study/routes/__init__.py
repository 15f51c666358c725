"""The three routes by which the user's own model reaches the same measures and findings."""

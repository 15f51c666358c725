"""Published models, driven from the user's own checkout."""

"""Published annotations of video, and the user's own table of segments."""

"""What a code carries: the change, the scene and the action."""

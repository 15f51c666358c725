"""The questions that an audit answers."""

"""From recordings to transitions, their actions and their splits."""

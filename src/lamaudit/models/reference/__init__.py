"""The reference models: their networks, their loss, and the trainer."""

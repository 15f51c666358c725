"""The model protocol, reference models, objectives and the trainer."""

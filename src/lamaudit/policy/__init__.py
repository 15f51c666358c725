"""The downstream policy study."""

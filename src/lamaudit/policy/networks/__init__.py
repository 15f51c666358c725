"""The backbones and the two policies."""

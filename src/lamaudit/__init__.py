"""Audit what the algebraic errors of a latent action model do and do not show."""

__version__ = "0.1.0"

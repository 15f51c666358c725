"""The arms of the policy study, and their names."""

from __future__ import annotations

from typing import NamedTuple

_TITLES = {
    "random-init": "Random initialisation",
    "no-images": "No images",
    "unconstrained": "Unconstrained",
    "algebra": "Algebra",
    "repair": "Repair",
    "anchor": "Anchoring",
    "algebra+anchor": "Algebra + anchoring",
}


class Arm(NamedTuple):
    """How a policy's backbones start. The fields are columns of ``results.csv``."""

    objective: str
    trained_on: str = ""
    variant: str = ""

    @classmethod
    def named(cls, name: str) -> Arm:
        """The arm that ``--arms`` calls ``name``."""
        if name in ("random-init", "no-images"):
            return cls(name)
        objective = name.removesuffix("-destroyed")
        return cls(objective, "real" if objective == name else "destroyed")

    @property
    def pretrained(self) -> bool:
        """Whether the study pretrains it."""
        return bool(self.trained_on)

    @property
    def title(self) -> str:
        """Its objective, or the user's backbone, in words."""
        return f"Backbone {self.variant}" if self.variant else _TITLES[self.objective]

    @property
    def label(self) -> str:
        """Its title, with the pairing where that is destroyed."""
        return self.title + (", destroyed" if self.trained_on == "destroyed" else "")

"""The scored cells of a study, sorted by the model that they are about."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from lamaudit.audit.scoring import Scored
from lamaudit.core.results import Row
from lamaudit.questions.contrasts import Arm

_IDENTIFYING = ("dataset", "encoder", "family", "state", "triple_rule", "level")


@dataclass
class Subject:
    """One model family, with one kind of state and one triple rule, on one data set.

    Attributes:
        name: What a verdict calls it.
        arms: Its cells by (objective, variant, trained_on), then by seed.
    """

    key: Row
    name: str
    arms: dict[tuple[str, str, str], dict[str, list[Scored]]] = field(default_factory=dict)

    def arm(self, objective: str, trained_on: str = "real", variant: str = "") -> Arm:
        """An arm; in a variant that lacks it, the arm under the default settings."""
        if objective == "untrained":
            trained_on = ""
        own = self.arms.get((objective, variant, trained_on))
        if own is None and objective in ("untrained", "unconstrained"):
            own = self.arms.get((objective, "", trained_on))
        return own or {}

    def trained(self, *objectives: str) -> list[tuple[str, str]]:
        """The (objective, variant) of its arms that have one of these objectives."""
        return list(dict.fromkeys(arm[:2] for arm in self.arms if arm[0] in objectives))

    def columns(self, objective: str, variant: str, measure: str = "") -> dict[str, str]:
        """The key columns of a finding."""
        own = {name: getattr(self.key, name) for name in _IDENTIFYING}
        return {**own, "objective": objective, "variant": variant, "measure": measure}

    def describe(self, objective: str, variant: str = "", detail: str = "") -> str:
        """Whose verdict it is, in words."""
        extras = [] if objective == "algebra" else [f"{objective} objective"]
        extras += filter(None, (variant, detail))
        return f"{self.name} ({'; '.join(extras)})" if extras else self.name


def subject_name(key: Row, several_rules: bool = False) -> str:
    """A model on its data, in words."""
    name = f"the {key.family} reference model with {key.state} state" if key.state else key.family
    name += f", on {key.dataset}" + (f" with {key.encoder}" if key.encoder else "")
    return name + (f", {key.triple_rule} triple rule" if several_rules else "")


def subjects(scored: Sequence[Scored]) -> list[Subject]:
    """In the order in which they first appear. Hand-built codes are no subjects."""
    cells = [cell for cell in scored if cell.deciding and cell.key.objective != "reference"]
    several_rules = len({cell.key.triple_rule for cell in cells}) > 1
    found: dict[tuple[str, ...], Subject] = {}
    for cell in cells:
        key = cell.key
        identity = tuple(getattr(key, name) for name in _IDENTIFYING)
        subject = found.setdefault(identity, Subject(key, subject_name(key, several_rules)))
        arm = subject.arms.setdefault((key.objective, key.variant, key.trained_on), {})
        arm.setdefault(key.seed, []).append(cell)
    return list(found.values())


def arm_mean(
    arm: Arm, seeds: Iterable[str], measure: str, own_pairing: bool = True
) -> float | None:
    """The mean over seeds of the mean over realisations; None if a cell lacks the measure."""
    by_seed = []
    for seed in seeds:
        values = [
            cell.value(measure, (cell.key.trained_on or "real") if own_pairing else "")
            for cell in arm.get(seed, ())
        ]
        known = [value for value in values if value is not None]
        if not known or len(known) < len(values):
            return None
        by_seed.append(np.mean(known))
    return float(np.mean(by_seed)) if by_seed else None

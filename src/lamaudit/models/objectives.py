"""The training objectives: what each reads of a batch, and what it adds to reconstruction.

The reference models, recipes and policy pretraining all train on these. The module imports
without torch, because the settings and ``--help`` read it.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from lamaudit.core.errors import unknown_name
from lamaudit.core.results import Role
from lamaudit.models.losses import Hinge, TripleCodes, repair_loss, triple_loss

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True, eq=False)
class LossInputs:
    """What an objective's loss may read. Leading axes run over a stack of models.

    Attributes:
        codes: The (..., batch, width) codes of triples, as ``ab``, ``bc``, ``ac``, ``ba``.
        negatives: The same for negative triples; empty unless the objective reads them.
        weight: ``--algebra-weight``, as a number or one for each model.
        margin: ``--repair-margin``, likewise.
        hinge: ``--repair-hinge``.
        decoding_error: Given codes and a side such as ``ac``, the mean squared error of decoding
            them from that side's first state, against its step.
    """

    codes: TripleCodes
    negatives: TripleCodes
    weight: float | Tensor
    margin: float | Tensor
    hinge: Hinge
    decoding_error: Callable[[Tensor, str], Tensor]


def _no_loss(inputs: LossInputs) -> float:
    return 0.0


def _algebra(inputs: LossInputs) -> Tensor:
    return inputs.weight * triple_loss(inputs.codes)


def _repair(inputs: LossInputs) -> Tensor:
    return inputs.weight * repair_loss(inputs.codes, inputs.negatives, inputs.margin, inputs.hinge)


def _composed_decoding(inputs: LossInputs) -> Tensor:
    """As in AC-LAM and RotVLA: from a, the composition of z_ab and z_bc must decode to c."""
    return inputs.weight * inputs.decoding_error(inputs.codes["ab"] + inputs.codes["bc"], "ac")


@dataclass(frozen=True)
class Objective:
    """One way to train a latent action model.

    Attributes:
        name: Its name in ``--objectives`` and in ``results.csv``.
        title: Its name in tables.
        treatment: Its name in a sentence, such as "the algebraic loss".
        loss: The term on triples that it adds to reconstruction, one value for each model.
        loss_name: What a finding calls that term, after "the".
        constrained: Whether the constraint and certificate questions apply to it.
        baseline: The objective that it is set against.
        reads_triples: Whether ``loss`` reads the codes of triples.
        reads_negatives: Whether ``loss`` reads negative triples.
        anchored: Whether it also trains a linear head to predict the action from the code.
        settings: The training settings that it reads beyond those that every objective reads.
            They enter the hash of its weights.
    """

    name: str
    title: str
    treatment: str
    loss: Callable[[LossInputs], Tensor | float] = _no_loss
    loss_name: str = "algebraic loss"
    constrained: bool = False
    baseline: str = "unconstrained"
    reads_triples: bool = False
    reads_negatives: bool = False
    anchored: bool = False
    settings: tuple[str, ...] = ()


UNTRAINED = Role.UNTRAINED.value
UNCONSTRAINED = Objective("unconstrained", "Unconstrained", "reconstruction alone")

_TREATMENTS = (
    Objective(
        "algebra",
        "Algebra",
        "the algebraic loss",
        loss=_algebra,
        constrained=True,
        reads_triples=True,
        settings=("algebra_weight",),
    ),
    Objective(
        "repair",
        "Repair",
        "the repair objective",
        loss=_repair,
        constrained=True,
        reads_triples=True,
        reads_negatives=True,
        settings=("algebra_weight", "repair_margin", "repair_hinge", "repair_negatives"),
    ),
    Objective("anchor", "Anchoring", "anchoring", anchored=True, settings=("anchor_weight",)),
    Objective(
        "algebra+anchor",
        "Algebra + anchoring",
        "the algebraic loss",
        loss=_algebra,
        baseline="anchor",
        reads_triples=True,
        anchored=True,
        settings=("algebra_weight", "anchor_weight"),
    ),
    Objective(
        "composed-decoding",
        "Composed decoding",
        "decoding the composed code",
        loss=_composed_decoding,
        loss_name="composed-decoding loss",
        constrained=True,
        reads_triples=True,
        settings=("algebra_weight",),
    ),
)

OBJECTIVES = {objective.name: objective for objective in (UNCONSTRAINED, *_TREATMENTS)}
TREATMENTS = tuple(objective.name for objective in _TREATMENTS)
"""The names that ``--objectives`` accepts."""

# The type of a setting that names a treatment. mypy cannot read a Literal built at run time.
if TYPE_CHECKING:
    Treatment = str
else:
    Treatment = Literal[TREATMENTS]


def objective_named(name: str) -> Objective:
    """The objective of a cell. ``untrained`` and ``given`` models count as unconstrained."""
    if Role.of(name) in (Role.UNTRAINED, Role.GIVEN):
        return UNCONSTRAINED
    if name not in OBJECTIVES:
        raise unknown_name("objective", name, OBJECTIVES)
    return OBJECTIVES[name]

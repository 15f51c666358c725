"""Slips in a model that would spoil an audit without stopping it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from lamaudit.core.arrays import Indices, to_array
from lamaudit.core.hashing import digest
from lamaudit.models.protocol import context_of
from lamaudit.models.stored_codes import Levels, agree
from lamaudit.models.tokens import with_tokens
from lamaudit.sources.check.trial_data import Trial
from lamaudit.sources.encoding import PairEncoder

_TOKENS = (
    "The code holds whole numbers, so it is taken as tokens. For the algebraic errors, return the "
    "codebook's rows, and the indices as `ids`."
)
_QUICK_CHECKS = {
    "deterministic": "The same pairs give the same codes.",
    "batch-independent": "A pair's code does not depend on the rest of its batch.",
}


@dataclass(frozen=True)
class Check:
    """One thing that was tried.

    Attributes:
        message: What was seen and, if it failed, what to do.
        is_note: It passed, but the message has advice that the user should read.
    """

    name: str
    passed: bool
    message: str
    is_note: bool = False


def checked(name: str, passed: bool, good: str, bad: str) -> Check:
    """A check with the message that fits its outcome."""
    return Check(name, passed, good if passed else bad)


def _algebra(encoder: PairEncoder, levels: Levels) -> Check:
    own, first = encoder.model.composition, next(iter(levels.values()))
    codes = np.array(first.values, np.float64)
    results = own.compose(codes, codes[::-1].copy()), own.invert(codes)
    return checked(
        "composition",
        all(part.shape == codes.shape and np.isfinite(part).all() for part in results),
        f"Its composition is {own.name}.",
        f"compose and invert must return finite codes of the shape that they get, {codes.shape}.",
    )


def _inputs(encoder: PairEncoder, pairs: Indices) -> list[Any]:
    from lamaudit.models.encode import model_inputs

    return model_inputs(encoder.model, encoder.observations, pairs, encoder.observations.timeline)


def _reads_context(encoder: PairEncoder, pairs: Indices) -> Check:
    source, target, context = _inputs(encoder, pairs)
    own, other = (
        digest([to_array(code) for code in encoder.model(source, target, frames).values()])
        for frames in (context, context.roll(3, 0))
    )
    return checked(
        "reads-context",
        own != other,
        f"The code depends on the context, which is shaped {tuple(context.shape[1:])}.",
        "The code stays the same under another context: the model ignores it, or its quantiser "
        "gives these inputs one code (try real ones with --data).",
    )


def _require_finite_on_stills(encoder: PairEncoder, stills: Indices) -> None:
    """An audit takes such codes as zero, but a training step or a policy would not."""
    levels = encoder.model(*_inputs(encoder, stills))
    if not all(code.isfinite().all() for code in levels.values()):
        raise FloatingPointError("the model's codes hold NaN or infinity")


def _decoder(encoder: PairEncoder, pairs: Indices) -> Iterator[Check]:
    from lamaudit.models.wrapper import model_method

    found = encoder.responses(pairs[: len(pairs) // 2 * 2].reshape(2, -1, 2))
    if encoder.model.predicts:
        yield checked(
            "predict",
            bool(np.isfinite([found["own"], found["other"], found["cycle"]]).all()),
            "Its `predict` gives finite targets, so its own decoder is measured too.",
            "Its `predict` gives NaN or infinity, or targets that it cannot encode.",
        )
    elif model_method(encoder.model.model, "predict"):
        message = "Its `predict` is not used, since the second parameter is not named `code`."
        yield Check("predict", True, message)


def model_checks(encoder: PairEncoder, trial: Trial) -> Iterator[Check]:
    """Shapes, NaN, randomness, dependence on the batch, and ignored inputs."""
    pairs = trial.pairs[::5][:6]
    inputs = tuple(encoder.observations(pairs[:, 0]).shape[1:])
    try:
        levels = encoder(pairs)
        encoder(pairs[:1])  # The last batch of an audit may hold one pair.
        # An idle robot gives identical frames, on which a normalised difference is 0 / 0.
        _require_finite_on_stills(encoder, pairs[:, [0, 0]])
    except FloatingPointError as error:
        yield Check("finite", False, f"On distinct or identical inputs, {error}. Guard divisions.")
        return
    shapes = ", ".join(f"{name} {codes.values.shape[1:]}".strip() for name, codes in levels.items())
    yield Check("shapes", True, f"Inputs shaped {inputs} give codes shaped {shapes}.")
    if next(iter(with_tokens(levels).values())).is_tokens:
        yield Check("tokens", True, _TOKENS, is_note=True)
    yield Check("finite", True, "The codes are finite.")
    yield _algebra(encoder, levels)
    yield from _decoder(encoder, pairs)
    fault = encoder.fault(trial.pairs)
    for name, message in _QUICK_CHECKS.items():
        if fault and fault.check == name:
            yield Check(name, False, f"{fault.cause[0].upper()}{fault.cause[1:]}. {fault.remedy}")
            return
        yield Check(name, True, message)
    for column, name in enumerate(("source", "target")):
        other = pairs.copy()
        other[:, column] = np.roll(pairs[:, column], 3)
        yield checked(
            f"reads-{name}",
            not agree(levels, encoder(other), tolerance=1e-7),
            f"The code depends on the {name}.",
            f"The code stays the same under another {name}: the model ignores it, or its "
            "quantiser gives these inputs one code (try real ones with --data).",
        )
    if context_of(encoder.model.model):
        yield _reads_context(encoder, pairs)

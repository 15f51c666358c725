"""An objective's term for a user's model, under that model's own composition."""

from __future__ import annotations

from collections.abc import Mapping

from torch import Tensor

from lamaudit.core.errors import InputError, unknown_name
from lamaudit.models.compositions import composition_of
from lamaudit.models.encode import code_levels, model_method
from lamaudit.models.losses import Hinge, TripleCodes, squared_error
from lamaudit.models.objectives import LossInputs, objective_named
from lamaudit.models.protocol import Model


def _triple_codes(model: Model, a: Tensor, b: Tensor, c: Tensor, level: str | None) -> TripleCodes:
    """The codes of a batch of triples, in the model's own shape."""

    def code(source: Tensor, target: Tensor) -> Tensor:
        levels = code_levels(model(source, target), len(source))
        if level is not None and level not in levels:
            raise unknown_name("code level", level, levels)
        return levels[next(iter(levels)) if level is None else level]

    ab, bc, ac, ba = code(a, b), code(b, c), code(a, c), code(b, a)
    own = composition_of(model)
    if own.name != "additive":
        # Stand-ins whose additive residuals are the model's own, with the same normalisers.
        bc, ba = own.compose(ab, bc) - ab, ba - own.invert(ab) - ab
    return {"ab": ab, "bc": bc, "ac": ac, "ba": ba}


def _flat(codes: TripleCodes) -> TripleCodes:
    return {side: values.reshape(len(values), -1) for side, values in codes.items()}


def constraint_loss(
    model: Model,
    batch: Mapping[str, Tensor],
    objective: str,
    weight: float = 0.1,
    margin: float = 1.0,
    hinge: Hinge = "batch",
    level: str | None = None,
) -> Tensor | float:
    """What ``objective`` adds to reconstruction, on a batch of ``TrainingData``.

    For ``algebra`` it is ``weight`` times the batch mean of
    ``|z_ac - compose(z_ab, z_bc)| / |z_ac| + |z_ba - invert(z_ab)| / |z_ab|``, where z_xy is
    ``model(x, y)``. For ``repair`` it is Eq. (5), with ``margin`` and ``hinge``. For
    ``unconstrained`` and ``anchor`` it is 0, and the model is not called. An objective that
    decodes needs the model's ``embed`` and ``decode``.

    Args:
        level: The code level to constrain; by default the first.
    """
    chosen = objective_named(objective)
    if not chosen.reads_triples:
        return 0.0

    def codes(prefix: str) -> TripleCodes:
        a, b, c = (batch[prefix + corner] for corner in "abc")
        return _triple_codes(model, a, b, c, level)

    positives = codes("")
    negatives = codes("negative_") if chosen.reads_negatives else {}

    def decoding_error(code: Tensor, side: str) -> Tensor:
        embed, decode = model_method(model, "embed"), model_method(model, "decode")
        if not (callable(embed) and callable(decode)):
            raise InputError(
                f"the {objective} objective needs the model's methods `embed` and `decode`",
                "Add embed(observation) -> state, and decode(code, source_state) -> step.",
            )
        source, target = (embed(batch[corner]) for corner in side)
        step = decode(code.reshape(positives["ab"].shape), source)
        return squared_error(step.flatten(1), (target - source).flatten(1))

    inputs = LossInputs(_flat(positives), _flat(negatives), weight, margin, hinge, decoding_error)
    return chosen.loss(inputs)

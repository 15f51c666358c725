"""An objective's term for a user's model, under that model's own composition."""

from __future__ import annotations

from collections.abc import Mapping

from torch import Tensor

from lamaudit.core.errors import InputError, unknown_name
from lamaudit.models.compositions import composition_of
from lamaudit.models.losses import Hinge, TripleCodes, squared_error
from lamaudit.models.objectives import LossInputs, objective_named
from lamaudit.models.protocol import Model, context_of
from lamaudit.models.wrapper import code_levels, model_method


def _context(model: Model, batch: Mapping[str, Tensor], name: str) -> list[Tensor]:
    """The model's third argument, if it takes one."""
    frames = context_of(model)
    given = batch[name].shape[1] if frames and name in batch else 0
    if given != frames:
        raise InputError(
            f"the model has context = {frames}, and the batch holds {given} earlier frames",
            f"Declare the same on the recipe (train.context = {frames}), or in a plan "
            f"(--context {frames}).",
        )
    return [batch[name]] if frames else []


def _triple_codes(
    model: Model, batch: Mapping[str, Tensor], prefix: str, level: str | None
) -> TripleCodes:
    """The codes of a batch's triples, or with a ``prefix`` its negatives, in the model's shape."""

    def code(side: str) -> Tensor:
        source, target = (batch[prefix + corner] for corner in side)
        context = _context(model, batch, f"{prefix}context_{side}")
        levels = code_levels(model(source, target, *context), len(source))
        if level is not None and level not in levels:
            raise unknown_name("code level", level, levels)
        return levels[next(iter(levels)) if level is None else level]

    ab, bc, ac, ba = map(code, ("ab", "bc", "ac", "ba"))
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
    ``model(x, y)``, with that pair's context if the model takes one.
    For ``repair`` it is Eq. (5), with ``margin`` and ``hinge``. For
    ``unconstrained`` and ``anchor`` it is 0, and the model is not called. An objective that
    decodes needs the model's ``embed`` and ``decode``.

    Args:
        level: The code level to constrain; by default the first.
    """
    chosen = objective_named(objective)
    if not chosen.reads_triples:
        return 0.0

    positives = _triple_codes(model, batch, "", level)
    negatives = _triple_codes(model, batch, "negative_", level) if chosen.reads_negatives else {}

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

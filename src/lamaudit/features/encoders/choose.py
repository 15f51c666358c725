"""From ``--encoder`` to encoders."""

from __future__ import annotations

from pathlib import Path

from lamaudit.core.errors import InputError
from lamaudit.features.encoders.checkout import FAMILIES, checkout_encoder
from lamaudit.features.encoders.hub import hub_encoder
from lamaudit.features.encoders.own import EncoderTrial, own_encoder
from lamaudit.features.encoders.pixels import PixelEncoder
from lamaudit.features.encoders.protocol import Encoder
from lamaudit.features.settings import DEFAULT_ENCODER, EncoderSettings


def _choose(
    name: str, settings: EncoderSettings, cache: Path, trial: EncoderTrial | None
) -> Encoder:
    if name == "pixels":
        return PixelEncoder()
    family, _, checkpoint = name.partition(":")
    if family in FAMILIES:
        return checkout_encoder(family, checkpoint, settings, cache)
    if name.endswith(".py") or ".py:" in name:
        assert trial is not None
        return own_encoder(name, settings, cache, trial)
    return hub_encoder(name, settings, cache)


def choose_encoders(
    settings: EncoderSettings, cache: Path, trial: EncoderTrial | None = None
) -> list[Encoder]:
    """The encoders that the settings name, with their weights on disk.

    Args:
        trial: Needed for the user's own, which is identified by what it returns.
    """
    names = dict.fromkeys(settings.encoder or (DEFAULT_ENCODER,))
    try:
        encoders = [_choose(name, settings, cache, trial) for name in names]
    except InputError as error:
        if settings.encoder:
            raise
        remedy = f"{error.remedy} Or use --encoder pixels, which needs no download."
        raise InputError(error.cause, remedy, error.where) from error
    labels = [encoder.label for encoder in encoders]
    if twice := [label for label in labels if labels.count(label) > 1]:
        raise InputError(f"two encoders would be called {twice[0]!r}", "Rename one of the files.")
    return encoders

"""Which of the frozen encoder's flags were given in vain."""

from __future__ import annotations

from collections.abc import Sequence

from lamaudit.core.notices import Notice
from lamaudit.core.progress import say
from lamaudit.core.settings import flag
from lamaudit.features.encoders.protocol import Encoder
from lamaudit.features.settings import EncoderSettings


def unused_flags(settings: EncoderSettings, encoders: Sequence[Encoder]) -> list[Notice]:
    """A warning, also printed, for the flags that none of these encoders reads."""
    is_read = {
        "clip_length": any(one.clip_length == settings.clip_length for one in encoders),
        "clip_stride": any(one.clip_length > 1 for one in encoders),
        "pooling": any(hasattr(one, "pooling") for one in encoders),
        "encoder_precision": any(hasattr(one, "precision") for one in encoders),
    }
    unused = [
        name
        for name, read in is_read.items()
        if not read and getattr(settings, name) != EncoderSettings.model_fields[name].default
    ]
    if not unused:
        return []
    labels = " or ".join(one.label for one in encoders)
    reason = f"{labels} does not" if encoders else "the data comes with its features"
    flags = ", ".join(map(flag, unused))
    message = f"{flags} had no effect: only a frozen encoder reads such flags, and {reason}."
    if {"clip_length", "clip_stride"} & set(unused):
        message += " A model of your own asks for earlier frames with its attribute `context`."
    say(f"Warning: {message}")
    return [Notice("unused-settings", message)]

"""How each published model was run, for a command's provenance."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from lamaudit.core.errors import InputError
from lamaudit.models.adapters.load import adapter_record
from lamaudit.sources.trained.loading import Trained


def adapters_used(models: Mapping[str, Sequence[Trained]]) -> dict[str, Any]:
    """``adapters``, with a record for each checkpoint of an adapter; empty if there is none."""
    records = {}
    for name, checkpoints in models.items():
        for one in checkpoints:
            if isinstance(one.source, str) and one.checkpoint:
                # A checkpoint that cannot be read fails alone, when it is loaded.
                with suppress(InputError):
                    record = adapter_record(one.source, one.checkpoint, one.settings.image_size)
                    records[", ".join(filter(None, (name, one.variant)))] = record
    return {"adapters": records} if records else {}

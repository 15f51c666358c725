"""Settings of the frozen encoders."""

from __future__ import annotations

from pathlib import Path
from typing import Literal

from pydantic import Field

from lamaudit.core.settings import Settings
from lamaudit.data.settings import DataSettings
from lamaudit.jobs.settings import ExecutionSettings

DEFAULT_ENCODER = "facebook/dinov2-small"

Pooling = Literal["mean", "grid", "cls"]
Precision = Literal["float32", "bfloat16"]


class EncoderSettings(Settings):
    """Frozen encoder."""

    encoder: tuple[str, ...] = Field(
        (),
        description="One or more of: a DINOv2, V-JEPA 2 or VideoMAE model (Hub id or folder); "
        "pixels; vjepa2.1:CHECKPOINT; videomaev2:CHECKPOINT; your own FILE.py:NAME. "
        f"Default: {DEFAULT_ENCODER}, or pixels where only your own model reads the frames.",
    )
    encoder_checkout: tuple[Path, ...] = Field(
        (), description="Your clone of the makers' code, for vjepa2.1 and for videomaev2."
    )
    clip_length: int | None = Field(
        None,
        ge=1,
        le=256,
        description="Frames in a state's clip, which ends at the state. Default: 2 for V-JEPA, "
        "16 for VideoMAE, 1 for your own encoder. Image encoders always take one frame.",
    )
    clip_stride: int = Field(
        1, ge=1, le=100_000, description="Frames from one frame of a clip to the next."
    )
    pooling: Pooling = Field(
        "mean",
        description="Patch tokens are averaged over the image (mean) or over each of its four "
        "quarters (grid); cls takes DINOv2's class token.",
    )
    encoder_precision: Precision = Field(
        "float32", description="Arithmetic of the encoder; bfloat16 is quicker on a GPU, and noisy."
    )
    cache_dir: Path | None = Field(
        None,
        description="Where features and resized frames are kept. Default: $LAMAUDIT_CACHE, or "
        "lamaudit in your cache folder.",
    )


class ExtractSettings(Settings):
    """Output."""

    reading: DataSettings
    features: EncoderSettings
    execution: ExecutionSettings
    overwrite: bool = Field(
        False, description="Replace a different file that an earlier extraction wrote."
    )

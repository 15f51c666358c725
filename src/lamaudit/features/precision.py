"""Float32 that is float32. By default PyTorch lets cuDNN round a convolution's inputs to TF32."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from lamaudit.core.arrays import Floats
from lamaudit.core.hashing import digest
from lamaudit.jobs.devices import set_backend_flag

# Two float32 implementations of an encoder differ by about 2e-6, and TF32 rounds at 5e-4.
_ROUNDING = 2e-5


@contextmanager
def without_tf32() -> Iterator[None]:
    """Turn TF32 off for a block, and put the caller's settings back after it."""
    import torch

    backends: Any = torch.backends
    with ExitStack() as stack:
        try:
            set_backend_flag(stack, backends.cudnn, "allow_tf32", False)
            if (precision := torch.get_float32_matmul_precision()) != "highest":
                stack.callback(torch.set_float32_matmul_precision, precision)
                torch.set_float32_matmul_precision("highest")
        except RuntimeError:  # The caller uses the settings of PyTorch 2.9, which exclude these.
            for backend in (backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn):
                set_backend_flag(stack, backend, "fp32_precision", "ieee")
        yield


def same_features(first: Floats, second: Floats) -> bool:
    """Whether two (n, D) tables differ by float32's rounding at most, row by row."""
    if first.shape != second.shape:
        return False
    errors, sizes = (np.linalg.norm(rows, axis=1) for rows in (first - second, first))
    return bool(np.all(errors <= _ROUNDING * sizes))


def cache_names(identity: str, precision: str) -> tuple[str, str | None]:
    """A network's ``cached_as``. Under its identity alone, the first release allowed TF32."""
    return (digest(identity, "IEEE"), identity) if precision == "float32" else (identity, None)

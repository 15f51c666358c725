"""Turning off TF32, to which PyTorch lets cuDNN round a convolution's inputs by default."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from lamaudit.core.hashing import digest
from lamaudit.jobs.devices import set_backend_flag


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


def cache_name(identity: str, precision: str) -> str:
    """A network's ``cached_as``. In float32 it says that TF32 was off."""
    return digest(identity, "IEEE") if precision == "float32" else identity

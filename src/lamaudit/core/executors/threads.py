"""One thread a job: sums then run in one order, so results do not depend on the machine's size."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from threadpoolctl import ThreadpoolController

from lamaudit.core.hardware import available_cpus

# Libraries read these as they load.
ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)


@contextmanager
def one_thread() -> Iterator[None]:
    """Limit torch and BLAS to one thread, even if they load inside the block; then restore them."""
    environment = {name: os.environ.get(name) for name in ONE_THREAD}
    asked = environment["OMP_NUM_THREADS"] or ""
    usual = int(asked) if asked.isdecimal() and int(asked) else available_cpus()
    torch = sys.modules.get("torch")
    torch_threads = torch.get_num_threads() if torch else usual
    libraries = ThreadpoolController().lib_controllers
    before = {library.filepath: library.num_threads for library in libraries}
    try:
        os.environ.update(ONE_THREAD)
        for library in libraries:
            library.set_num_threads(1)
        if torch:
            torch.set_num_threads(1)
        yield
    finally:
        for name, value in environment.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
        for library in ThreadpoolController().lib_controllers:
            library.set_num_threads(before.get(library.filepath, usual))
        if torch := sys.modules.get("torch"):
            torch.set_num_threads(torch_threads)


@contextmanager
def confined_to(device: str) -> Iterator[None]:
    """Run a block on one thread, with ``device`` as the current GPU if it is one."""
    with ExitStack() as stack:
        if device.startswith("cuda:"):
            import torch

            stack.enter_context(torch.cuda.device(device))
        stack.enter_context(one_thread())
        yield

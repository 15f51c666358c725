"""Putting the stand-in in the place of ``torch.cuda`` and ``torch.mps``, here and in workers."""

import os
import threading
from contextlib import ExitStack, contextmanager, nullcontext
from types import SimpleNamespace
from unittest import mock

import torch
from support.stand_in.graphs import Graph, capturing
from support.stand_in.tensors import Machine, Placement, device_of, unchecked
from torch import serialization

from lamaudit.jobs import gpus as product_gpus
from lamaudit.jobs import worker

_IN_WORKERS = (
    "'{module}' == 'lamaudit.jobs.local' and "
    "__import__('support.stand_in.install').stand_in.install.for_good(%r, %r); from {module}"
)
_for_good = ExitStack()


def _nothing(*args, **kwargs):
    return None


def _cuda(machine):
    """What takes the place of each name in ``torch.cuda``."""

    def named(device):
        return machine.device("cuda" if device is None else device)

    def set_device(device):
        machine.thread.current = named(device).index

    class Device:
        def __init__(self, device):
            self.device = named(device)

        def __enter__(self):
            self.before = machine.current
            set_device(self.device)

        def __exit__(self, *error):
            set_device(self.before)

    class Stream:
        wait_stream = synchronize = _nothing

        def __init__(self, device=None):
            self.device = named(device)

    class CUDAGraph(Graph):
        def __init__(self):
            super().__init__(machine)

    def synchronize(device=None):
        machine.outside_a_capture("waiting")
        machine.use(named(device))

    def properties(device=None):
        return SimpleNamespace(name="stand-in", total_memory=8 << 30, index=named(device).index)

    return {
        "is_available": lambda: bool(machine.visible),
        "is_initialized": lambda: bool(machine.contexts),
        "device_count": lambda: len(machine.visible),
        "current_device": lambda: machine.current,
        "set_device": set_device,
        "device": Device,
        "get_device_properties": properties,
        "get_device_name": lambda device=None: properties(device).name,
        "max_memory_reserved": lambda device=None: int(named(device).index in machine.contexts),
        "is_bf16_supported": lambda *args, **kwargs: True,
        "synchronize": synchronize,
        "Stream": Stream,
        "current_stream": lambda device=None: Stream(device),
        "stream": lambda stream: nullcontext(),
        "CUDAGraph": CUDAGraph,
        "graph": capturing,
        "is_current_stream_capturing": lambda: machine.is_capturing,
        "empty_cache": lambda: None,
    }


def _generator():
    """The CPU's generator draws for every device. Dynamo wants no function under two names."""
    return {
        "manual_seed": lambda seed: None,
        "get_rng_state": lambda device=None: torch.zeros(1, dtype=torch.uint8),
        "set_rng_state": lambda state, device=None: None,
    }


def _others(machine):
    """The (owner, name, replacement) of whatever else would see through the stand-in."""
    group, start = torch._C._group_tensors_by_device_and_dtype, threading.Thread.start

    def grouped(*args, **kwargs):
        groups = group(*args, **kwargs).items()
        with unchecked():
            return {(device_of(one[0][0][0]), dtype): one for (_, dtype), one in groups}

    def start_with_the_rules(thread):
        run = thread.run

        def run_with_the_rules():
            with Placement(machine):
                run()

        thread.run = run_with_the_rules
        start(thread)

    def saved_as(storage):
        claimed = getattr(getattr(storage, "_untyped_storage", storage), "claims", None)
        return claimed and str(claimed)

    def restored(storage, location):
        if location.startswith("cuda"):
            storage.claims = machine.device(location)
            return storage
        return None

    # Torch's own rule for the CPU, at priority 10, would claim every storage.
    packages = [(1, saved_as, _nothing), (19, _nothing, restored)]
    return [
        (torch._C, "_group_tensors_by_device_and_dtype", grouped),
        (torch.Tensor, "record_stream", _nothing),
        (threading.Thread, "start", start_with_the_rules),
        (serialization, "_package_registry", sorted(serialization._package_registry + packages)),
        (torch.backends.mps, "is_available", lambda: True),
        (product_gpus, "is_exclusive", lambda: machine.locks is not None),
    ]


@contextmanager
def stand_in(gpus=1, locks=None):
    """A block in which this process and lamaudit's workers seem to have GPUs. See ``Machine``."""
    machine = Machine(gpus, locks)
    start = worker._START.replace("from {module}", _IN_WORKERS % (gpus, locks and os.fspath(locks)))
    with ExitStack() as stack:
        stack.callback(machine.close)
        stack.enter_context(mock.patch.multiple(torch.cuda, **_cuda(machine), **_generator()))
        stack.enter_context(mock.patch.multiple(torch.mps, **_generator()))
        for owner, name, value in [*_others(machine), (worker, "_START", start)]:
            stack.enter_context(mock.patch.object(owner, name, value))
        stack.enter_context(Placement(machine))
        yield machine


def for_good(gpus, locks):
    _for_good.enter_context(stand_in(gpus, locks))

"""CUDA graphs: a capture changes nothing, and a replay repeats its operators on the same memory."""

from contextlib import contextmanager

import torch
from support.stand_in.tensors import unchecked
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only


def _tensors(value):
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, Tensor)]


class Graph(TorchDispatchMode):
    def __init__(self, machine):
        super().__init__()
        self.machine, self.calls, self.before = machine, [], {}

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        with unchecked():
            for storage in (tensor.untyped_storage() for tensor in _tensors((args, kwargs))):
                if id(storage) not in self.before:
                    self.before[id(storage)] = storage, storage.clone()
            result = operator(*args, **kwargs or {})
            if operator.namespace == "aten" and not operator.is_view:
                call = tree_map_only(Tensor, Tensor.detach, (args, kwargs or {}, result))
                self.calls.append((operator, *call[:2], _tensors(call[2])))
                for storage in (tensor.untyped_storage() for tensor in _tensors(result)):
                    self.before.setdefault(id(storage), (storage, None))
        return result

    def capture_begin(self):
        self.machine.thread.is_capturing, self.random_state = True, torch.get_rng_state()
        self.__enter__()

    def capture_end(self):
        self.__exit__(None, None, None)
        self.machine.thread.is_capturing = False
        torch.set_rng_state(self.random_state)
        with unchecked():
            for storage, content in self.before.values():
                if content is not None:
                    storage.copy_(content)
        self.before.clear()

    def replay(self):
        self.machine.replays += 1
        with unchecked(), torch.no_grad():
            for operator, args, kwargs, outputs in self.calls:
                again = _tensors(operator(*args, **kwargs))
                for output, value in zip(outputs, again, strict=True):
                    if output.data_ptr() != value.data_ptr():
                        output.copy_(value)


@contextmanager
def capturing(graph, stream=None):
    graph.capture_begin()
    try:
        yield
    finally:
        graph.capture_end()

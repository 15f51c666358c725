"""Evaluation mode for the torch modules that some code runs, however it reaches them.

A wrapper may keep its network in a closure, a dict or another file, and may call any method of it.
All of these read an attribute of the module before they compute anything. So for the length of a
block, reading an attribute of a module is what puts it in evaluation mode.
"""

from __future__ import annotations

import sys
import threading
from collections import OrderedDict, deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd import grad_mode

from lamaudit.usercode.attributes import inner_module

_CONTAINERS = (dict, OrderedDict, list, deque, set)


def _contents(container: Any) -> list[int]:
    values = container.values() if isinstance(container, dict) else ()
    return [id(item) for item in (*container, *values)]


def _refill(container: Any, before: Any) -> None:
    if _contents(container) != _contents(before):
        container.clear()
        (container.update if isinstance(container, dict | set) else container.extend)(before)


def _put_back(tensor: Tensor, memory: Tensor, values: Tensor) -> None:
    if tensor.data_ptr() != memory.data_ptr():
        tensor.data = memory
    if not torch.equal(memory.cpu(), values):
        memory.copy_(values)


def _is_plain(value: object) -> bool:
    if not isinstance(value, Tensor) or type(value) not in (Tensor, nn.Parameter):
        return False
    return value.layout == torch.strided and not (value.is_meta or value.is_quantized)


def _is_sharded(module: nn.Module) -> bool:
    """FSDP and ZeRO-3 exchange a module's parameters as it runs, and keep their own account."""
    by_fsdp = any("distributed.fsdp" in kind.__module__ for kind in type(module).__mro__)
    return by_fsdp or any(hasattr(part, "ds_id") for part in module.parameters(recurse=False))


def _preserve(modules: list[nn.Module], undo: ExitStack) -> None:
    """Have ``undo`` put back the modules' attributes, and the values of their tensors.

    Merging a LoRA layer and unmerging it rounds its weights, and some quantisers count or move
    their entries even in evaluation mode. The copies are kept in the host's memory.
    """
    held: dict[int, object] = {}
    for module in modules:
        own = [*module.parameters(recurse=False), *module.buffers(recurse=False)]
        if any(map(nn.parameter.is_lazy, own)):  # Its first call builds it.
            continue
        attributes = vars(module)
        for container in (attributes, *attributes.values()):
            if type(container) in _CONTAINERS:
                undo.callback(_refill, container, container.copy())
                own += container.values() if isinstance(container, dict) else container
        held |= {id(value): value for value in own}
    for value in held.values():
        if isinstance(value, torch.Generator):
            undo.callback(value.set_state, value.get_state())
        elif isinstance(value, Tensor) and _is_plain(value):
            if not value.is_inference():  # A pending backward pass must see no change either.
                undo.enter_context(grad_mode._unsafe_preserve_version_counter(value))
            undo.callback(_put_back, value, value.data, value.detach().to("cpu", copy=True))


def _set_mode(module: nn.Module, training: bool) -> None:
    with suppress(NotImplementedError):  # An exported program has no modes.
        if training:
            module.train()
        else:
            module.eval()


def _restore_modes(modes: list[tuple[nn.Module, bool]]) -> None:
    """Parents come first, since a module's ``train`` sets the mode of all its parts."""
    for module, training in modes:
        if getattr(module, "training", False) != training:
            _set_mode(module, training)


def _shadow(module: nn.Module, name: str, value: object, undo: ExitStack) -> None:
    attributes = vars(module)
    if name in attributes:
        undo.callback(attributes.__setitem__, name, attributes[name])
    else:
        undo.callback(attributes.pop, name)
    attributes[name] = value


class _Block:
    """The modules that one thread has touched inside ``evaluating``."""

    def __init__(self, found: list[nn.Module], undo: ExitStack, preserve: bool) -> None:
        self._found, self._undo, self._preserve = found, undo, preserve
        # Holding a module keeps its id from being reused.
        self.taken: dict[int, nn.Module] = {}
        self._being_built: dict[int, nn.Module] = {}

    def notice(self, module: nn.Module, attribute: str) -> None:
        if "_modules" not in vars(module):
            self._being_built[id(module)] = module
        elif id(module) not in self._being_built or attribute in ("forward", "training"):
            self._take(module)

    def _take(self, top: nn.Module) -> None:
        modules, undo = list(top.modules()), self._undo
        self.taken |= {id(module): module for module in modules}
        if not any(top is module for module in self._found):
            self._found.append(top)
        if self._preserve:
            if not any(map(_is_sharded, modules)):
                _preserve(modules, undo)
            modes = [(module, getattr(module, "training", False)) for module in modules]
            undo.callback(_restore_modes, modes)
        _set_mode(top, training=False)
        for module in modules:
            # DDP would wait for the other ranks, and compiled code would be compiled again.
            if (inner := inner_module(module)) is not None:
                _shadow(module, "forward", inner, undo)
            if getattr(module, "_compiled_call_impl", None) is not None:
                _shadow(module, "_compiled_call_impl", None, undo)


class _Watch(threading.local):
    """The thread's open block. Other threads' modules are left alone."""

    block: _Block | None = None


_watch, _hook_lock = _Watch(), threading.Lock()
_open_blocks: list[_Block] = []


def _noticing(module: nn.Module, attribute: str) -> Any:
    if (block := _watch.block) is not None and id(module) not in block.taken:
        _watch.block = None
        try:
            block.notice(module, attribute)
        finally:
            _watch.block = block
    return object.__getattribute__(module, attribute)


@contextmanager
def _watching(block: _Block) -> Iterator[None]:
    with _hook_lock:
        _open_blocks.append(block)
        nn.Module.__getattribute__ = _noticing  # type: ignore[assignment, method-assign]
    outer, _watch.block = _watch.block, block
    try:
        yield
    finally:
        _watch.block = outer
        with _hook_lock:
            _open_blocks.remove(block)
            if not _open_blocks:
                del nn.Module.__getattribute__


@contextmanager
def evaluating(found: list[nn.Module], preserve: bool = True) -> Iterator[None]:
    """A block without gradients, autocast or compiler, whose modules are in evaluation mode.

    Args:
        found: The outermost modules that the block touches are added to it.
        preserve: Afterwards, restore each module's mode by its own ``train``, and then its
            attributes and tensors exactly, so that its training can go on.
    """
    with ExitStack() as stack:
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.no_grad())
        for kind in ("cpu", "cuda", "mps"):
            # With the cache on, an autocast inside the model would keep weights without gradients.
            with suppress(RuntimeError):  # An older torch has no autocast for MPS.
                stack.enter_context(torch.autocast(kind, enabled=False, cache_enabled=False))
        if "torch._dynamo" in sys.modules and hasattr(torch.compiler, "set_stance"):
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        undo = stack.enter_context(ExitStack())
        stack.enter_context(_watching(_Block(found, undo, preserve)))
        yield

"""A model's weights and settings, from a checkpoint as its trainer left it. Loading is strict."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from lamaudit.core.errors import InputError
from lamaudit.core.terminal.progress import say
from lamaudit.usercode.checkpoint_files import (
    Placeholder,
    checkpoint_files,
    pickled_code,
    read_files,
)

# What DDP, torch.compile, FSDP and activation checkpointing put into a name, at any depth.
_WRAPPERS = re.compile(r"(?<![^.])(module|_orig_mod|_(fsdp|checkpoint)_wrapped_module)\.")
# Lightning's WeightAveraging keeps the averaged weights as state_dict, and the others aside.
_SECOND_COPY = re.compile(r"(?<![a-z])(ema|swa|averaged?|online_model|current_model)(?![a-z])")
_SETTINGS = ("hyper_parameters", "datamodule_hyper_parameters")
_DEEPEST = 6


def _unwrapped(name: str) -> str:
    return _WRAPPERS.sub("", name)


def _plain(value: Any) -> Any:
    """The data of a Namespace, or of a part of an OmegaConf configuration."""
    if isinstance(value, Placeholder) and isinstance(value.state, dict):
        return value.state.get("_content", value.state.get("_val", value.state))
    return value


def _mappings(value: Any, place: str = "", depth: int = 0) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each mapping within ``value``, with the keys that lead to it, as in ``model.ema.``."""
    if isinstance(value := _plain(value), Mapping) and depth < _DEEPEST:
        yield place, {str(key): item for key, item in value.items()}
        for key, item in value.items():
            yield from _mappings(item, f"{place}{key}.", depth + 1)


def _refuse_objects(values: Collection[Any], path: Path) -> None:
    for kind in (type(value) for value in values if isinstance(value, Placeholder)):
        raise pickled_code(f"{kind.__module__}.{kind.__name__}", path)


def _chosen(copies: Collection[str], under: Sequence[str], path: Path) -> str:
    """Which of several copies of the model is meant, by the names that lead to them."""
    for key in under:
        if len(found := [name for name in copies if name.startswith(f"{key}.")]) == 1:
            return found[0]
    # The state of an ema-pytorch wrapper, which is saved for the sake of its average.
    averages = [name for name in copies if "online_model." not in name]
    if len(averages) == 1 or len(copies) == 1:
        return (averages or list(copies))[0]
    trained = [name for name in copies if not _SECOND_COPY.search(name.lower())]
    if len(trained) != 1:
        cause = f"holds the model several times, under {' and '.join(copies)}"
        raise InputError(cause, "Save the one to score as a state dict of its own.", path)
    others = " and ".join(name for name in copies if name != trained[0])
    say(f"{path.name}: reading the weights under {trained[0] or 'no prefix'}, not {others}")
    return trained[0]


def _is_bookkeeping(name: str, tensor: Tensor) -> bool:
    """Whether a tensor beside the model's own is a counter, or belongs to a running average."""
    is_counter = tensor.numel() == 1 and not tensor.is_floating_point()
    return is_counter or _SECOND_COPY.search(name.lower()) is not None


@dataclass(frozen=True)
class Checkpoint:
    """A flat state dict that should belong to ``model``, a name for messages.

    Attributes:
        settings: The hyperparameters that its trainer stored, by their innermost names.
    """

    path: Path
    model: str
    weights: dict[str, Tensor]
    settings: Mapping[str, Any]

    @classmethod
    def read(cls, path: Path, model: str, key: str, under: Sequence[str] = ()) -> Checkpoint:
        """The weights in a file, an index of shards or a trainer's folder.

        Args:
            key: The name of one of the model's tensors. Whatever leads to it in the file, such as
                ``state_dict`` and then ``lam.``, is taken off every name.
            under: The top-level keys to prefer, in order, if the file holds the model twice.
        """
        content = read_files(checkpoint_files(path))
        _refuse_objects([content], path)
        content = content if isinstance(content, Mapping) else {}
        settings = {
            name: _plain(value)
            for group in _SETTINGS
            for _, stored in _mappings(content.get(group))
            for name, value in stored.items()
        }
        empty = cls(path, model, {}, settings)
        copies = {
            place + prefix: (entries, prefix)
            for place, entries in _mappings(content)
            if place != "frozen_param_fragments."  # DeepSpeed's second copy of some weights.
            for name, value in entries.items()
            if isinstance(value, Tensor) and f".{_unwrapped(name)}".endswith(f".{key}")
            for prefix in [_unwrapped(name).removesuffix(key)]
        }
        if not copies:
            _refuse_objects([content.get(name) for name in ("model", "state_dict")], path)
            raise empty.wrong(f"it has no {key}")
        entries, prefix = copies[_chosen(copies, under, path)]
        _refuse_objects(entries.values(), path)
        beside = [other for held, other in copies.values() if held is entries]
        # AveragedModel's counter stands among the weights, once `module.` is taken off.
        left_out = (f"{prefix}n_averaged", *(one for one in beside if not prefix.startswith(one)))
        weights: dict[str, Tensor] = {}
        for stored, value in entries.items():
            name = _unwrapped(stored)
            if not isinstance(value, Tensor) or name.startswith(left_out):
                continue
            if name.startswith(prefix) or not _is_bookkeeping(name, value):
                if (name := name.removeprefix(prefix)) in weights:
                    raise empty.wrong(f"it has two tensors for {name}")
                weights[name] = value
        return replace(empty, weights=weights)

    def wrong(self, cause: str) -> InputError:
        """The error for a file that belongs to another model."""
        remedy = "Check that the checkpoint and the checkout belong together."
        return InputError(f"is not a checkpoint of {self.model}: {cause}", remedy, self.path)

    def shape(self, key: str, axes: int) -> tuple[int, ...]:
        """The shape of one tensor, from which a setting can be read."""
        if key not in self.weights or self.weights[key].ndim != axes:
            raise self.wrong(f"it has no {key} with {axes} axes")
        return tuple(self.weights[key].shape)

    def depth(self, prefix: str) -> int:
        """How many numbered blocks stand under a prefix."""
        pattern = re.compile(rf"{re.escape(prefix)}\.(\d+)\.")
        return len({found[1] for key in self.weights if (found := pattern.match(key))})

    def without(self, prefix: str) -> Checkpoint:
        """The same, less a part that encoding does not use."""
        kept = {key: value for key, value in self.weights.items() if not key.startswith(prefix)}
        return replace(self, weights=kept)

    def require_settings(
        self, built: Mapping[str, object], prefix: str, harmless: Collection[str]
    ) -> None:
        """Refuse a stored setting of the model that the one built for it does not have.

        Args:
            built: The settings of the built model. One that is not here counts as switched off.
            prefix: What marks a stored setting as the model's, and is not part of its name.
            harmless: Settings that do not change the codes.
        """
        for stored, value in self.settings.items():
            name = stored.removeprefix(prefix)
            if not stored.startswith(prefix) or name in harmless:
                continue
            # A reference in a configuration, such as ${width}, has no value to compare.
            if value is None or (name in built and str(value).startswith("${")):
                continue
            if not isinstance(value, int | float | str) or value != built.get(name, False):
                has = f"has {built[name]}" if name in built else "has no such setting"
                raise InputError(
                    f"was trained with {stored} = {value!r}, but this adapter's {self.model} {has}",
                    "Build the model with the code that trained it, and give --model FILE.py:NAME.",
                    self.path,
                )

    def load_into(self, module: nn.Module) -> None:
        """Fill every weight of ``module``, and use every tensor; anything less is an error."""
        own = module.state_dict()
        expected = {_unwrapped(name): tensor for name, tensor in own.items()}
        # Of tensors that share memory, safetensors keeps one. All empty tensors count as shared.
        shared = {
            _memory(expected[key]): self.weights[key] for key in expected.keys() & self.weights
        }
        given = dict(self.weights)
        for key, tensor in expected.items():
            if not tensor.numel():
                given.setdefault(key, tensor)
            elif _memory(tensor) in shared:
                given.setdefault(key, shared[_memory(tensor)])
        faults = {
            "missing": [key for key in expected if key not in given],
            "unexpected": [key for key in given if key not in expected],
            "of another shape": [
                key for key in given if key in expected and given[key].shape != expected[key].shape
            ],
        }
        if found := [f"{len(keys)} {kind} ({keys[0]})" for kind, keys in faults.items() if keys]:
            raise self.wrong(f"of its tensors, {', '.join(found)}")
        # Through the base class, since a subclass may override it to be lenient.
        nn.Module.load_state_dict(module, {name: given[_unwrapped(name)] for name in own})


def _memory(tensor: Tensor) -> tuple[object, ...]:
    return tensor.data_ptr(), tensor.shape, tensor.stride()

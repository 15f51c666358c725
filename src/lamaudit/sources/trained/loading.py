"""Trained models to score: the user's own, or a published one through its adapter."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lamaudit.core.errors import InputError, unknown_name
from lamaudit.core.hashing import digest
from lamaudit.core.results import variant_text
from lamaudit.core.storage.files import shortest_endings
from lamaudit.features.cache import cache_folder, weights_digest
from lamaudit.models.adapters.load import ADAPTERS, adapter_digest, load_adapter
from lamaudit.models.protocol import declared_context
from lamaudit.sources.settings import LoadingSettings
from lamaudit.usercode.behaviour import modules_behind, weights_hash
from lamaudit.usercode.user_code import UserCode, parameters, seeded

if TYPE_CHECKING:
    from lamaudit.models.wrapper import WrappedModel

_CONTRACT = (
    "A model is a callable (source, target) -> code, or a class or function that builds one "
    "without arguments or from the path in --checkpoint."
)


@dataclass(frozen=True, eq=False)
class Trained:
    """How any process loads one model.

    Attributes:
        source: The user's code, or an adapter's name.
        contents: The hash of the checkpoint's files, if it has one. For an adapter, that of its
            code and its checkpoint together.
    """

    source: UserCode | str
    checkpoint: Path | None
    variant: str
    contents: tuple[object, ...]
    settings: LoadingSettings

    @property
    def label(self) -> str:
        return self.source if isinstance(self.source, str) else self.source.label

    @property
    def may_be_stale(self) -> bool:
        """Whether its file's import here is older than the command, which a worker's would show."""
        return not isinstance(self.source, str) and self.source.was_imported

    @property
    def identity(self) -> str:
        """A hash of its code's file and of its checkpoint."""
        if isinstance(self.source, str):
            return str(self.contents[0])
        return digest(self.source.source_hash, *self.contents)

    @property
    def identity_with_weights(self) -> str:
        """The same, with the weights of an object that was passed from Python. Nothing is run."""
        given = None if isinstance(self.source, str) else self.source.value
        if given is None:
            return self.identity
        return digest(self.identity, weights_hash(modules_behind(given)))

    def stored_identity(self, folder: Path) -> str:
        """What stood for it in a run folder that knew the user's code by other means."""
        if isinstance(self.source, str):
            return self.identity
        return digest(self.source.stored_identity(folder), [], *self.contents)

    def running(self) -> AbstractContextManager[None]:
        """A block in which the model may be called."""
        return nullcontext() if isinstance(self.source, str) else self.source.running()

    def _built(self, found: Any, device: str) -> tuple[Any, str]:
        import torch

        if not callable(found):
            raise InputError(f"is a {type(found).__name__}", _CONTRACT, self.label)
        is_module = isinstance(found, torch.nn.Module)
        named = {} if is_module else parameters(found)
        needed = [name for name, must in named.items() if must and name != "device"]
        with_context = len(needed) == 3 and (declared_context(found) or needed[2] == "context")
        ready = is_module or ((len(needed) == 2 or with_context) and not inspect.isclass(found))
        if ready and self.checkpoint is None:
            return found, "cpu"
        given = [] if self.checkpoint is None else [self.checkpoint]
        if ready or len(given) > len(named):
            raise InputError("does not take a checkpoint", _CONTRACT, self.label)
        if len(needed) > len(given):
            raise InputError(f"needs the arguments {', '.join(needed)}", _CONTRACT, self.label)
        with seeded(0, device):
            model = found(*given, **({"device": device} if "device" in named else {}))
        if not callable(model):
            raise InputError(f"built a {type(model).__name__}", _CONTRACT, self.label)
        return model, device if "device" in named else "cpu"

    def load(self, device: str) -> Callable[[], WrappedModel]:
        """Build the model, and give a function that wraps it. A module is moved to ``device``."""
        import torch

        from lamaudit.models.wrapper import WrappedModel, device_of

        if isinstance(self.source, str):
            assert self.settings.checkout is not None and self.checkpoint is not None
            checkout, size = self.settings.checkout.absolute(), self.settings.image_size
            model = load_adapter(self.source, checkout, self.checkpoint, device, size)
            return partial(WrappedModel, model, device, preserve=False)
        with self.running():
            found = self.source.load()
            model, where = self._built(found, device)
        outlives_the_command = model is found or self.source.file is None
        if isinstance(model, torch.nn.Module):
            if model is self.source.value and device != device_of(model):
                # The caller's own object stays where the caller put it.
                model = copy.deepcopy(model)
            model, where = model.to(device), device
        return partial(
            WrappedModel, model, where, spare_device=device, preserve=outlives_the_command
        )


class LastBuilt:
    """The model that this process built last, so that asking, trying and encoding build it once."""

    def __init__(self) -> None:
        self._held: dict[tuple[Trained, str], Callable[[], WrappedModel]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return LastBuilt, ()  # Another process builds its own.

    def clear(self) -> None:
        """Let go of the model."""
        self._held.clear()

    def holds(self, trained: Trained, device: str) -> bool:
        """Whether ``model`` would build nothing."""
        return (trained, device) in self._held

    def model(self, trained: Trained, device: str) -> WrappedModel:
        """The model, newly wrapped."""
        if not self.holds(trained, device):
            self.clear()
            self._held[trained, device] = trained.load(device)
        return self._held[trained, device]()


def _content(path: Path, cache: Path) -> list[tuple[str, str]]:
    if not path.exists():
        raise InputError("does not exist", "Check --checkpoint.", path)
    files = sorted(file for file in (path, *path.rglob("*")) if file.is_file())
    return [(file.relative_to(path).as_posix(), weights_digest(file, cache)) for file in files]


def trained_models(
    model: object, settings: LoadingSettings, cache_dir: Path | None = None
) -> list[Trained]:
    """One for each checkpoint. Paths are checked, and nothing is loaded."""
    paths = list(dict.fromkeys(path.expanduser().absolute() for path in settings.checkpoint))
    endings = shortest_endings(paths) if len(paths) > 1 else [""] * len(paths)
    checkpoints = [
        (path, variant_text(checkpoint=end)) for path, end in zip(paths, endings, strict=True)
    ]
    if isinstance(model, str) and ":" not in model and not model.endswith(".py"):
        if model not in ADAPTERS:
            raise unknown_name("model", model, [*ADAPTERS, "FILE.py:NAME"])
        if settings.checkout is None or not paths:
            remedy = "Give your clone with --checkout, and its weights with --checkpoint."
            raise InputError("is run from its makers' code", remedy, model)
        identify = partial(adapter_digest, model, settings.checkout, image_size=settings.image_size)
        return [
            Trained(model, path, name, (identify(path),), settings) for path, name in checkpoints
        ]
    if settings.checkout or settings.image_size:
        remedy = "Leave them out; your own model states its frame size in `pixels`."
        raise InputError(f"--checkout and --image-size are for {', '.join(ADAPTERS)}", remedy)

    code, cache = UserCode.of(model), cache_folder(cache_dir)
    return [
        Trained(code, path, name, (_content(path, cache),), settings) for path, name in checkpoints
    ] or [Trained(code, None, "", (), settings)]

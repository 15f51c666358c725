"""The user's function or object: its identity, and running it apart from other state."""

from __future__ import annotations

import inspect
import os
import random
import secrets
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from lamaudit.core.errors import InputError
from lamaudit.core.files import read_bytes
from lamaudit.core.hashing import digest
from lamaudit.core.store import Store
from lamaudit.usercode import objects, released
from lamaudit.usercode.loading import Runtime, absolute_spec, split_spec
from lamaudit.usercode.locations import module_globals
from lamaudit.usercode.recording import Recorder, current_version
from lamaudit.usercode.tracing import Content, content_of
from lamaudit.usercode.versions import Record, Version, input_files


@contextmanager
def seeded(seed: int, device: str = "cpu") -> Iterator[None]:
    """Seed the global generators of Python, numpy and torch for a block, then put them back."""
    import torch

    states = random.getstate(), np.random.get_state()  # noqa: NPY002
    gpus = [torch.cuda.current_device()] if device.startswith("cuda") else []
    of_mps = torch.mps.get_rng_state() if device.startswith("mps") else None
    try:
        with torch.random.fork_rng(devices=gpus):
            random.seed(seed)
            np.random.seed(seed % 2**32)  # noqa: NPY002
            torch.default_generator.manual_seed(seed)
            if gpus:
                torch.cuda.manual_seed(seed)
            if of_mps is not None:
                torch.mps.manual_seed(seed)
            yield
    finally:
        if of_mps is not None:
            torch.mps.set_rng_state(of_mps)
        random.setstate(states[0])
        np.random.set_state(states[1])  # noqa: NPY002


def parameters(function: Callable[..., Any]) -> dict[str, bool]:
    """Each named parameter of a callable, in order, and whether it must be given."""
    try:
        listed = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return {}
    named = (one for one in listed if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD))
    return {one.name: one.default is one.empty for one in named}


T = TypeVar("T")

_KEPT_RECORDERS = 16
# By spec or entry, the latest command's use of each piece of code in this process.
_recorders: dict[str, tuple[str, Recorder]] = {}


@dataclass(frozen=True, eq=False)
class UserCode:
    """``FILE.py:NAME``, which each process loads for itself, or a Python object.

    To store results, first ask for ``identified``, key them by its ``identity``, and do all that
    calls the code inside its ``watched``.

    Attributes:
        entry: A hash of the file and the name, or of the object. It leaves out what they use.
        home: The working folder in which the code starts.
        version: Set by ``identified``.
        ignored: Files and folders that the caller identifies itself, such as checkpoints.
        module_files: For an object, the user's modules that it can reach, as they were found.
    """

    label: str
    entry: str
    spec: str | None = None
    value: object = None
    home: str = field(default_factory=os.getcwd)
    version: Version | None = None
    ignored: tuple[str, ...] = ()
    module_files: dict[str, tuple[str, Content]] = field(default_factory=dict)
    _token: str = field(default_factory=secrets.token_hex)

    @classmethod
    def of(cls, given: object, ignored: Iterable[Path] = ()) -> UserCode:
        """Describe a spec or an object. Nothing is run."""
        skipped = tuple(map(os.path.abspath, ignored))
        if isinstance(given, str | Path):
            path, name = split_spec(spec := str(given))
            entry = digest(name, read_bytes(path))
            return cls(f"{path.name}:{name}", entry, absolute_spec(spec), ignored=skipped)
        entry, modules = objects.describe(given)
        files = {name: module_globals(one).get("__file__") or "" for name, one in modules.items()}
        found = {name: (file, content_of(file)) for name, file in files.items()}
        label = objects.definition(given).__name__
        return cls(label, entry, value=given, ignored=skipped, module_files=found)

    @property
    def identity(self) -> str:
        """A hash that changes with the code, and with every file that it has been seen to use."""
        assert self.version is not None, "call identified() first"
        return self.version.name

    @property
    def _recorder(self) -> Recorder:
        key = self.spec or self.entry
        if key not in _recorders or _recorders[key][0] != self._token:
            file = split_spec(self.spec)[0] if self.spec else objects.definition_file(self.value)
            runtime = Runtime(home=self.home if os.path.isdir(self.home) else os.getcwd())
            runtime.trace.ignored.update(self.ignored, [str(file)] if self.spec else [])
            recorder = Recorder(runtime, (os.path.abspath(file.parent), self.home), self.label)
            if self.spec is None:
                self._adopt_modules(recorder)
            _recorders.pop(key, None)
            _recorders[key] = self._token, recorder
            for old in list(_recorders)[:-_KEPT_RECORDERS]:  # Their modules may hold weights.
                del _recorders[old]
        return _recorders[key][1]

    def _adopt_modules(self, recorder: Recorder) -> None:
        """An object's modules cannot run anew, so they are checked against their files."""
        runtime = recorder.runtime
        for name, (file, content) in self.module_files.items():
            # A worker has imported it only now, so it must still be the file that was hashed.
            if file and content_of(file).digest != content.digest:
                raise self._edited(file)
            if file:
                runtime.trace.read[file] = content
            if name in sys.modules:
                runtime.modules[name] = sys.modules[name]
        runtime.loaded, runtime.search_path = runtime.trace.inputs(), tuple(sys.path)
        recorder.read_values = partial(objects.global_values, dict(runtime.modules))
        recorder.values = recorder.read_values()

    def _edited(self, file: object) -> InputError:
        return InputError("was edited while the command ran", "Repeat the command.", file)

    def load(self, seed: bool = True) -> Any:
        """The object. Its file runs anew, so that no cell inherits what another left in it.

        Args:
            seed: Seed the global generators meanwhile, which imports torch.
        """
        if self.spec is None:
            return self.value
        path, name = split_spec(self.spec)
        if digest(name, source := read_bytes(path)) != self.entry:
            raise self._edited(self.label)
        recorder = self._recorder
        if self.version is not None:
            recorder.require_same_modules(self.version)
        with seeded(0) if seed else nullcontext():
            found = recorder.runtime.run(path, source, name)
        if self.version is not None:
            recorder.save(self.version)
        return found

    def identified(
        self, store: Store, *, load: bool = True, released_as: str | None = None
    ) -> UserCode:
        """The same code with its ``identity`` in a store: the current version, or a new one.

        Args:
            load: Load the code first, unless that has been done, to see which files it reads.
            released_as: The identity that the first release gave it, if not the usual one.
        """
        recorder = self._recorder
        if self.spec is None:
            for name in self.module_files.keys() & sys.modules.keys():
                objects.require_current(sys.modules[name], self.value)
        elif load and recorder.runtime.loaded is None:
            self.load()

        def former() -> released.Released | None:
            if released_as is not None:
                return released.Released(released_as)
            if self.spec is None:
                return released.object_identity(self.value)
            return released.spec_identity(self.spec, recorder.runtime.search_path)

        version = current_version(store, self.entry, recorder.load_record(), self.label, former)
        return replace(self, version=version)

    @property
    def is_released(self) -> bool:
        """Whether ``identity`` is the one that the first release gave this code."""
        return self.version is not None and any(one.released for one in self.version.records())

    def files(self) -> list[str]:
        """The files that are watched for it, apart from its own."""
        records: list[Record] = self.version.records() if self.version else []
        return input_files(records, self._recorder.anchors)

    @contextmanager
    def watched(self) -> Iterator[None]:
        """Call the code in this block. The files that it uses are added to its version.

        Raises:
            InputError: It read a file that was different when other results were made.
        """
        recorder = self._recorder
        with recorder.runtime.entered():
            if self.version is None:
                yield
            else:
                with recorder.saving(self.version):
                    yield

    def watching(self, work: Callable[[Any], Iterable[T]]) -> Callable[[Any], Iterator[T]]:
        """A generator function that does ``work`` inside ``watched``. It can be pickled."""
        return partial(_watch, self, work)


def _watch(code: UserCode, work: Callable[[Any], Iterable[T]], request: Any) -> Iterator[T]:
    with code.watched():
        yield from work(request)

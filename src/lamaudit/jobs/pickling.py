"""Pickling jobs for another process. Only pickles that lamaudit wrote are ever loaded."""

from __future__ import annotations

import io
import pickle
import sys
from contextlib import ExitStack
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle
import numpy as np

from lamaudit.core.arrays import Array
from lamaudit.core.errors import InputError
from lamaudit.core.files import StorageError, atomic_path
from lamaudit.jobs.job import Job

_SHARED_FROM_BYTES = 1 << 20


def _mapped(path: Path) -> Array:
    # Copy-on-write: workers share the pages, and none sees another's writes.
    return np.asarray(np.load(path, mmap_mode="c"))


def _unimportable_module(name: str) -> ModuleType | None:
    """A module, if it was loaded from a file that no import would find."""
    module = sys.modules.get(name)
    if name == "__main__" or not str(getattr(module, "__file__", "")).endswith(".py"):
        return None
    package = name.partition(".")[0]
    # Last first: the path finder answers for most, and import hooks may act on being asked.
    finders = (finder for finder in reversed(sys.meta_path) if hasattr(finder, "find_spec"))
    return None if any(finder.find_spec(package, None) for finder in finders) else module


class JobPickler:
    """Pickles jobs, closures included. A large array is saved once in ``folder``, and mapped."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        # Holding the array keeps its id from being reused.
        self._saved: dict[int, tuple[Path, Array]] = {}

    def _save(self, array: Array) -> Path:
        if id(array) not in self._saved:
            path = self._folder / f"{len(self._saved)}.npy"
            with atomic_path(path) as partial:
                np.save(partial, array, allow_pickle=False)
            self._saved[id(array)] = path, array
        return self._saved[id(array)][0]

    def dumps(self, job: Job) -> bytes:
        """The bytes that ``unpickle_job`` turns back into the job."""
        save, registrations, checked = self._save, ExitStack(), set()

        class SharingPickler(cloudpickle.Pickler):  # type: ignore[misc]
            def reducer_override(self, value: Any) -> Any:
                plain = type(value) in (np.ndarray, np.memmap) and value.dtype.kind in "biuf"
                if plain and value.nbytes >= _SHARED_FROM_BYTES:
                    return _mapped, (save(value),)
                if isinstance(value, FunctionType | type) and value.__module__ not in checked:
                    checked.add(name := value.__module__)
                    registered = name in cloudpickle.list_registry_pickle_by_value()
                    if not registered and (module := _unimportable_module(name)):
                        cloudpickle.register_pickle_by_value(module)
                        registrations.callback(cloudpickle.unregister_pickle_by_value, module)
                return super().reducer_override(value)

        stream = io.BytesIO()
        try:
            with registrations:
                SharingPickler(stream).dump(job)
        except StorageError:
            raise
        except Exception as error:
            raise InputError(
                f"{job.label} cannot be sent to another process ({error})",
                "Create that object inside your function, or run locally with --workers 1.",
            ) from error
        return stream.getvalue()


def unpickle_job(pickled_job: bytes) -> Job:
    """The job that ``JobPickler.dumps`` pickled."""
    job: Job = pickle.loads(pickled_job)
    return job

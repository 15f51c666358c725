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
import psutil

from lamaudit.core.arrays import Array
from lamaudit.core.errors import InputError
from lamaudit.core.imports import import_leads_to, module_file
from lamaudit.core.storage.files import StorageError, atomic_path
from lamaudit.core.terminal.tracebacks import is_users_file
from lamaudit.jobs.job import Job

_SHARED_FROM_BYTES = 1 << 20


def _mapped(path: Path) -> Array:
    # Copy-on-write: workers share the pages, and none sees another's writes.
    return np.asarray(np.load(path, mmap_mode="c"))


def _is_only_in_this_process(module: ModuleType) -> bool:
    """Whether a worker would import something else: no import finds its file, or that changed."""
    file = module_file(module) or Path()
    if module.__name__ == "__main__" or file.suffix != ".py" or not is_users_file(file):
        return False
    if not file.exists() or file.stat().st_mtime > psutil.Process().create_time():
        return True
    return not import_leads_to(module.__name__.partition(".")[0], file)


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
        save, registrations, checked = (
            self._save,
            ExitStack(),
            cloudpickle.list_registry_pickle_by_value(),
        )

        class SharingPickler(cloudpickle.Pickler):  # type: ignore[misc]
            def reducer_override(self, value: Any) -> Any:
                plain = type(value) in (np.ndarray, np.memmap) and value.dtype.kind in "biuf"
                if plain and value.nbytes >= _SHARED_FROM_BYTES:
                    return _mapped, (save(value),)
                is_defined = isinstance(value, FunctionType | type)
                module = sys.modules.get(value.__module__) if is_defined else value
                if isinstance(module, ModuleType) and module.__name__ not in checked:
                    checked.add(module.__name__)
                    if _is_only_in_this_process(module):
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

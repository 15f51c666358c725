"""Temporary folders that go with their data set or, if its process is killed, with the next one."""

from __future__ import annotations

import os
import shutil
import tempfile
import weakref
from pathlib import Path

from lamaudit.core.storage.files import partial_name, sweep_partials, writing


def _remove(folder: Path, owner: int) -> None:
    if os.getpid() == owner:  # A forked worker only borrows it.
        shutil.rmtree(folder, ignore_errors=True)


class Scratch:
    """A folder under ``TMPDIR``, which lasts as long as this object. Its copies only name it."""

    def __init__(self) -> None:
        sweep_partials(shared := Path(tempfile.gettempdir()))
        self.path = shared / partial_name("-lamaudit")
        with writing(self.path):
            self.path.mkdir(mode=0o700)
        weakref.finalize(self, _remove, self.path, os.getpid())

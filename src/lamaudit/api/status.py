"""``lamaudit status``."""

from __future__ import annotations

from pathlib import Path

from lamaudit.core.storage.folder import read_run_folder
from lamaudit.jobs.status import Status, folder_status


def status(folder: str | Path) -> Status:
    """Say which jobs of a run are done, running, queued, failed or waiting.

    It may be called from any machine that sees the folder, while the run goes on.

    Args:
        folder: The ``out`` of an earlier call.
    """
    return folder_status(read_run_folder(folder))

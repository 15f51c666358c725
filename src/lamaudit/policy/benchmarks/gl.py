"""Finding an OpenGL back end that renders without a screen."""

from __future__ import annotations

import os
import subprocess
import sys
from functools import cache
from importlib.util import find_spec

from lamaudit.core.errors import InputError, require

_TRIAL = (
    "import mujoco; context = mujoco.GLContext(8, 8); context.make_current();"
    "mujoco.MjrContext(mujoco.MjModel.from_xml_string('<mujoco/>'), 100).free(); context.free()"
)
_TRIAL_SECONDS = 120
_PACKAGES = "libegl1 libegl-mesa0 libgl1 libgl1-mesa-dri libosmesa6 libglib2.0-0"


def _fault(backend: str) -> str | None:
    # In a process of its own: MuJoCo binds its back end on import, and a bad driver can crash.
    try:
        trial = subprocess.run(
            [sys.executable, "-c", _TRIAL],
            env={**os.environ, "MUJOCO_GL": backend},
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_TRIAL_SECONDS,
        )
    except subprocess.TimeoutExpired:
        return f"no answer in {_TRIAL_SECONDS} s"
    if trial.returncode == 0:
        return None
    errors = [line for line in trial.stderr.splitlines() if "Error" in line.partition(":")[0]]
    return errors[0] if errors else f"exit status {trial.returncode}"


@cache
def use_headless_gl(extra: str) -> None:
    """Set ``MUJOCO_GL`` to a back end that works here, keeping the user's choice if any."""
    if find_spec("mujoco") is None:
        require("mujoco", extra)
    chosen = os.environ.get("MUJOCO_GL")
    usual = ["cgl"] if sys.platform == "darwin" else ["egl", "osmesa"]
    faults = []
    for backend in [chosen] if chosen else usual:
        fault = _fault(backend)
        if fault is None:
            os.environ["MUJOCO_GL"] = backend
            # Mesa's software renderer is faster on frames this small without its threads.
            os.environ.setdefault("LP_NUM_THREADS", "0")
            return
        faults.append(f"{backend}: {fault}")
    raise InputError(
        f"MuJoCo cannot render here ({'; '.join(faults)})",
        f"On Debian or Ubuntu run: sudo apt-get install {_PACKAGES}. "
        "Then leave MUJOCO_GL unset, or set it to egl or osmesa.",
    )

"""Finding an OpenGL back end, and a GPU for it, that render without a screen."""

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
_BACKEND, _GPU = "MUJOCO_GL", "MUJOCO_EGL_DEVICE_ID"
# Lists what lamaudit set. A process that inherits it may be on another node or GPU, and must not
# take those values for the user's.
_OUR_CHOICE = "LAMAUDIT_CHOSEN_GL"
_MOST_GPUS = 16
_GPU_REFUSED = "Cannot initialize a EGL device"


def _fault(choice: dict[str, str]) -> str | None:
    # In a process of its own: MuJoCo binds its back end on import, and a bad driver can crash.
    try:
        trial = subprocess.run(
            [sys.executable, "-c", _TRIAL],
            env={**os.environ, **choice},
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


def _gpus_to_try() -> list[str]:
    """EGL's device numbers: first that of this process's GPU, where it goes by a number."""
    own = os.environ.get("CUDA_VISIBLE_DEVICES", "").partition(",")[0].strip()
    return list(dict.fromkeys([own if own.isdecimal() else "0", *map(str, range(_MOST_GPUS))]))


@cache
def use_headless_gl(extra: str) -> None:
    """Set ``MUJOCO_GL`` and ``MUJOCO_EGL_DEVICE_ID`` to what works here, unless the user has.

    Args:
        extra: The extra of lamaudit that installs MuJoCo, for the error where it is missing.
    """
    if find_spec("mujoco") is None:
        require("mujoco", extra)
    for name, _, value in (one.partition("=") for one in os.environ.pop(_OUR_CHOICE, "").split()):
        if os.environ.get(name) == value:
            del os.environ[name]
    usual = ["cgl"] if sys.platform == "darwin" else ["egl", "osmesa"]
    faults: dict[str, str] = {}
    for backend in [os.environ[_BACKEND]] if os.environ.get(_BACKEND) else usual:
        gpus = [os.environ[_GPU]] if os.environ.get(_GPU) else _gpus_to_try()
        for gpu in gpus if backend == "egl" else gpus[:1]:
            choice = {_BACKEND: backend, _GPU: gpu}
            if backend in ("egl", "osmesa"):  # MuJoCo would set it, and it would be inherited.
                choice["PYOPENGL_PLATFORM"] = os.environ.get("PYOPENGL_PLATFORM") or backend
            if (fault := _fault(choice)) is None:
                ours = [f"{name}={choice[name]}" for name in choice if not os.environ.get(name)]
                os.environ.update({**choice, _OUR_CHOICE: " ".join(ours)})
                # Mesa's software renderer is faster on frames this small without its threads.
                os.environ.setdefault("LP_NUM_THREADS", "0")
                return
            faults.setdefault(backend, fault)
            # EGL may list only the GPUs of this job, or list all and refuse the others.
            if gpu != gpus[0] and _GPU_REFUSED not in fault:
                break
    raise InputError(
        f"MuJoCo cannot render here ({'; '.join(map(': '.join, faults.items()))})",
        f"On Debian or Ubuntu run: sudo apt-get install {_PACKAGES}. "
        "Then leave MUJOCO_GL unset, or set it to egl or osmesa.",
    )

"""Simulators in processes of their own, so that they run side by side and a hung one is stopped."""

from __future__ import annotations

import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle

from lamaudit.core.arrays import Floats
from lamaudit.core.errors import InputError, LamauditError
from lamaudit.core.formatting import one_line
from lamaudit.policy.benchmarks.protocol import Benchmark, Observation

_START_SECONDS = 300
_LOG_BYTES = 600


class _Raised(str):
    """The answer of a simulator that raised an exception: what it was, and where."""


class _Session:
    """The simulator's side. Each request answers (steps taken, solved, what is seen now)."""

    def __init__(self, benchmark: Benchmark, task: str) -> None:
        self.simulator: Any = benchmark.simulator(task)

    def _answer(self, steps: int, solved: bool, look: bool) -> tuple[int, bool, Observation | None]:
        return steps, solved, Observation(*self.simulator.observe()) if look else None

    def reset(self, episode: int, look: bool) -> object:
        self.simulator.reset(episode)
        return self._answer(0, False, look)

    def advance(self, actions: Floats, look: bool) -> object:
        for steps, action in enumerate(actions, 1):
            if self.simulator.step(action):
                return self._answer(steps, True, look)
        return self._answer(len(actions), False, look)

    def follow_expert(self, look: bool) -> object:
        return self.advance(self.simulator.expert_action()[None], look)


def _end_with(parent: int) -> None:
    """A hung simulator never notices that its channel has closed."""
    while os.getppid() == parent:
        time.sleep(1)
    os._exit(1)


def serve(descriptor: int) -> None:
    """Answer requests until the other end closes."""
    threading.Thread(target=_end_with, args=(os.getppid(),), daemon=True).start()
    channel = Connection(descriptor)
    try:
        session = _Session(*channel.recv())
        channel.send(hasattr(session.simulator, "expert_action"))
        while True:
            request, arguments = channel.recv()
            channel.send(getattr(session, request)(*arguments))
    except Exception as error:
        # Sent, since the log may end with the errors of a half-built simulator's destructors.
        frame = traceback.extract_tb(error.__traceback__)[-1]
        cause = f"{type(error).__name__}: {error} ({frame.filename}, line {frame.lineno})"
        with suppress(ConnectionError):
            channel.send(error if isinstance(error, InputError) else _Raised(one_line(cause)))


def _environment(device: str) -> dict[str, str]:
    """A simulator's environment, in which the GPU of its policy is the only one."""
    environment = {**os.environ, "OMP_NUM_THREADS": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
    if device.startswith("cuda:"):
        number, visible = device.removeprefix("cuda:"), os.environ.get("CUDA_VISIBLE_DEVICES")
        own = visible.split(",")[int(number)].strip() if visible else number
        environment["CUDA_VISIBLE_DEVICES"] = own
    return environment


class SimulatorProcess:
    """One simulator. ``ask`` returns at once, and ``answer`` waits, at most ``timeout`` seconds."""

    def __init__(self, benchmark: Benchmark, task: str, timeout: float, device: str) -> None:
        self._task, self._timeout = task, timeout
        order = cloudpickle.dumps((benchmark, task))
        # Kept open with the process, and closed by close().
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        ours, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-c", f"from {__name__} import serve; serve({theirs.fileno()})"],
                pass_fds=[theirs.fileno()],
                env=_environment(device),
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
            )
        self._channel = Connection(ours.detach())
        self._send(order)

    def _send(self, message: bytes) -> None:
        with suppress(ConnectionError):  # The next answer tells how the process ended.
            self._channel.send_bytes(message)

    def wait_until_ready(self) -> bool:
        """Wait for the environment to be built, and say whether it has an expert."""
        return bool(self.answer(max(self._timeout, _START_SECONDS)))

    def ask(self, request: str, *arguments: object) -> None:
        self._send(cloudpickle.dumps((request, arguments)))

    def answer(self, timeout: float | None = None) -> Any:
        limit = timeout or self._timeout
        if not self._channel.poll(limit):
            raise LamauditError(
                f"the simulator of {self._task} gave no answer in {limit:g} s. "
                "Raise --simulator-timeout if it is only slow."
            )
        try:
            answer = self._channel.recv()
        except (EOFError, ConnectionError):
            status = self._process.wait(limit)
            self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - _LOG_BYTES))
            last_words = self._log.read().decode(errors="replace").strip().splitlines()[-1:]
            raise LamauditError(
                f"the simulator of {self._task} ended with status {status}. {''.join(last_words)}"
            ) from None
        if isinstance(answer, InputError):
            raise answer
        if isinstance(answer, _Raised):
            raise LamauditError(f"the simulator of {self._task} raised {answer}")
        return answer

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._channel.close()
        self._log.close()

"""Simulators in processes of their own, so that they run side by side and a hung one is stopped."""

from __future__ import annotations

import os
import tempfile
import traceback
from contextlib import suppress
from typing import Any

import cloudpickle

from lamaudit.core.arrays import Floats
from lamaudit.core.errors import InputError, LamauditError
from lamaudit.core.formatting import one_line
from lamaudit.jobs.gpus import only_gpu
from lamaudit.jobs.worker import Worker, connect
from lamaudit.policy.benchmarks.protocol import Benchmark, Observation

_START_SECONDS = 300
_LOG_BYTES = 600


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


def main(descriptor: int, parent_pid: int) -> None:
    """A simulator's loop: answer requests until the other end closes."""
    channel = connect(descriptor, parent_pid)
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
            channel.send(error if isinstance(error, InputError) else LamauditError(one_line(cause)))


class SimulatorProcess:
    """One simulator. ``ask`` returns at once, and ``answer`` waits, at most ``timeout`` seconds."""

    def __init__(self, benchmark: Benchmark, task: str, timeout: float, device: str) -> None:
        self._task, self._timeout = task, timeout
        order = cloudpickle.dumps((benchmark, task))
        # Kept open with the process, and closed by close().
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        variables = only_gpu(device) if device.startswith("cuda:") else {}
        # In its job's process group, so that it ends with the job even if it hangs in C code.
        self.worker = Worker(__name__, False, self._log, **variables)
        self._send(order)

    def _send(self, message: bytes) -> None:
        with suppress(ConnectionError):  # The next answer tells how the process ended.
            self.worker.connection.send_bytes(message)

    def wait_until_ready(self) -> bool:
        """Wait for the environment to be built, and say whether it has an expert."""
        return bool(self.answer(max(self._timeout, _START_SECONDS)))

    def ask(self, request: str, *arguments: object) -> None:
        self._send(cloudpickle.dumps((request, arguments)))

    def answer(self, timeout: float | None = None) -> Any:
        limit = timeout or self._timeout
        if not self.worker.connection.poll(limit):
            raise LamauditError(
                f"the simulator of {self._task} gave no answer in {limit:g} s. "
                "Raise --simulator-timeout if it is only slow."
            )
        try:
            answer = self.worker.connection.recv()
        except (EOFError, ConnectionError):
            ending = self.worker.stop(gracefully=True)
            self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - _LOG_BYTES))
            last_words = self._log.read().decode(errors="replace").strip().splitlines()[-1:]
            raise LamauditError(
                f"the simulator of {self._task} {ending}. {''.join(last_words)}"
            ) from None
        if isinstance(answer, InputError):
            raise answer
        if isinstance(answer, LamauditError):
            raise LamauditError(f"the simulator of {self._task} raised {answer}")
        return answer

    def close(self) -> None:
        self.worker.stop()
        self._log.close()

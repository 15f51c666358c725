"""The user's benchmark, which runs in its own working folder and imports in every process."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from lamaudit.core.errors import InputError
from lamaudit.jobs.settings import ExecutionSettings
from lamaudit.policy.benchmarks.protocol import Demonstration
from lamaudit.usercode.resuming import OwnCells
from lamaudit.usercode.settings import ResumeSettings
from lamaudit.usercode.user_code import UserCode


class _Running:
    """Stands for an object of the user's, whose methods it calls inside ``code.running``."""

    def __init__(self, code: UserCode, target: object) -> None:
        self._code, self._target = code, target

    def _made(self) -> Any:
        return self._target

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        with self._code.running():
            found = getattr(self._made(), name)

        def call(*arguments: Any, **keywords: Any) -> Any:
            with self._code.running():
                return found(*arguments, **keywords)

        return call if callable(found) else found


class OwnBenchmark(_Running):
    """``FILE.py:NAME``, which every process loads for itself, or an object."""

    def __init__(self, code: UserCode, target: object, identity: str | None = None) -> None:
        super().__init__(code, target)
        self._identity = code.source_hash if identity is None else identity

    @classmethod
    def of(cls, given: object) -> OwnBenchmark:
        if isinstance(given, str):
            return cls(UserCode.of(given), None)
        # An object's class is its code. Its `fingerprint` speaks for its attributes.
        return cls(UserCode.of(type(given)), given)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._code, None if self._code.file else self._target, self._identity)

    def _made(self) -> Any:
        if self._target is None:
            found = self._code.load(seed=False)
            try:
                self._target = found() if callable(found) else found
            except InputError:
                raise
            except Exception as error:
                cause = f"calling it raised {type(error).__name__}: {error}"
                remedy = "Name a benchmark, or a class or function that makes one from nothing."
                raise InputError(cause, remedy, self._code.label) from error
        return self._target

    def itself(self) -> tuple[object, str]:
        """The user's own object, and its name in messages."""
        with self._code.running():
            return self._made(), self._code.label

    def cells(self, choice: ResumeSettings, execution: ExecutionSettings) -> OwnCells:
        """What it has stored in a run folder."""
        return OwnCells(self._code, ["demonstrations", "pretrained", "policy"], choice, execution)

    def known_as(self, identity: str) -> OwnBenchmark:
        """The same benchmark, with a run folder's identity for it in its ``fingerprint``."""
        return OwnBenchmark(self._code, self._target, identity)

    def fingerprint(self, task: str) -> str:
        own: str = self.__getattr__("fingerprint")(task)
        return f"{own} {self._identity}" if self._identity else own

    def demonstrations(self, task: str, count: int) -> Iterator[Demonstration]:
        with self._code.running():
            yield from self._made().demonstrations(task, count)

    def simulator(self, task: str) -> Any:
        return _Running(self._code, self.__getattr__("simulator")(task))

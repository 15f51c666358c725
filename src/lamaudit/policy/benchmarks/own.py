"""The user's benchmark, with the files that it uses being watched in every process."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from lamaudit.core.errors import InputError
from lamaudit.core.hashing import digest
from lamaudit.core.store import Store
from lamaudit.policy.benchmarks.protocol import Demonstration
from lamaudit.usercode.user_code import UserCode

# The first release knew a benchmark that was passed as an object by its fingerprint alone.
_BY_FINGERPRINT_ALONE = digest("fingerprint")


class _Watched:
    """Stands for an object of the user's, whose methods it calls inside ``code.watched``."""

    def __init__(self, code: UserCode, target: object) -> None:
        self._code, self._target = code, target

    def _made(self) -> Any:
        return self._target

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        with self._code.watched():
            found = getattr(self._made(), name)

        def call(*arguments: Any, **keywords: Any) -> Any:
            with self._code.watched():
                return found(*arguments, **keywords)

        return call if callable(found) else found


class OwnBenchmark(_Watched):
    """``FILE.py:NAME``, which every process loads for itself, or an object."""

    @classmethod
    def of(cls, given: object) -> OwnBenchmark:
        if isinstance(given, str):
            return cls(UserCode.of(given), None)
        # An object's class is its code. Its `fingerprint` speaks for its attributes.
        return cls(UserCode.of(type(given)), given)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._code, None if self._code.spec else self._target)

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
                raise InputError(cause, remedy, self._code.spec) from error
        return self._target

    def unwatched(self) -> tuple[object, str | None]:
        """The user's object itself, and the spec that it came from, if any."""
        with self._code.watched():
            return self._made(), self._code.spec

    def identify(self, store: Store) -> None:
        """Find the version of its code in a run's store. ``fingerprint`` then names it."""
        former = None if self._code.spec else _BY_FINGERPRINT_ALONE
        self._code = self._code.identified(store, released_as=former)

    def fingerprint(self, task: str) -> str:
        own: str = self.__getattr__("fingerprint")(task)
        version = self._code.identity if self._code.version else self._code.entry
        return own if version == _BY_FINGERPRINT_ALONE else f"{own} {version}"

    def demonstrations(self, task: str, count: int) -> Iterator[Demonstration]:
        with self._code.watched():
            yield from self._made().demonstrations(task, count)

    def simulator(self, task: str) -> Any:
        return _Watched(self._code, self.__getattr__("simulator")(task))

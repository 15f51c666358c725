"""A function or model that is passed from Python, and so was loaded before lamaudit could watch."""

from __future__ import annotations

import ast
import inspect
import io
import os
import re
import secrets
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
import psutil

from lamaudit.core.arrays import to_array
from lamaudit.core.errors import InputError
from lamaudit.core.hashing import digest
from lamaudit.usercode.locations import module_globals, users_modules

# cloudpickle gives each class that it pickles by value a random id of 32 hexadecimal digits.
_CLASS_ID = re.compile(rb"\x8c\x20[0-9a-f]{32}")


def without_class_ids(pickled: bytes) -> bytes:
    """A pickle, less what differs from process to process."""
    return _CLASS_ID.sub(b"", pickled)


def definition(value: Any) -> Any:
    """The function or class behind an object."""
    while isinstance(value, partial):
        value = value.func
    return value if inspect.isroutine(value) or inspect.isclass(value) else type(value)


def definition_file(value: object) -> Path:
    """The file that defines an object; an empty path in a notebook."""
    module = sys.modules.get(getattr(definition(value), "__module__", ""))
    return Path(getattr(module, "__file__", None) or "")


def _instructions(code: object) -> str:
    """A hash of what a code object does, apart from its file and line numbers."""
    if isinstance(code, frozenset):
        return repr(sorted(map(repr, code)))
    if not isinstance(code, CodeType):
        return repr(code)
    names = code.co_name, code.co_names, code.co_varnames, code.co_freevars
    return digest(code.co_code, names, list(map(_instructions, code.co_consts)))


class Fingerprinter(cloudpickle.Pickler):  # type: ignore[misc]
    """Pickles to be hashed, never loaded. A tensor's own pickle holds its address."""

    def reducer_override(self, value: Any) -> Any:
        torch = sys.modules.get("torch")
        if torch is not None and isinstance(value, torch.Tensor):
            return str, (digest(to_array(value)),)
        return super().reducer_override(value)


def _module_name(value: object) -> str:
    if isinstance(value, ModuleType):
        return str(module_globals(value).get("__name__"))
    return str((value if isinstance(value, FunctionType | type) else type(value)).__module__)


class _PortableFingerprinter(Fingerprinter):
    """Leaves out where the code lies, and notes the modules that it refers to."""

    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream)
        self.modules: set[str] = set()
        self._files: set[str] = set()

    def persistent_id(self, value: Any) -> str | None:
        self.modules.add(_module_name(value))
        if isinstance(value, FunctionType):
            self._files.add(value.__globals__.get("__file__", ""))
        if isinstance(value, CodeType):
            return _instructions(value)
        return "file" if isinstance(value, str) and value and value in self._files else None


def _reachable(names: Iterable[str]) -> dict[str, ModuleType]:
    """The user's modules among ``names``, their packages, and those that their globals lead to."""
    loaded, found, waiting = users_modules(), {}, set(names)
    while waiting:
        if (name := waiting.pop()) in loaded and name not in found:
            found[name] = loaded[name]
            waiting.add(name.rpartition(".")[0])
            for value in list(module_globals(loaded[name]).values()):
                held = list(value.values()) if type(value) is dict else [value]
                waiting.update(map(_module_name, held))
    return found


def describe(value: object) -> tuple[str, dict[str, ModuleType]]:
    """A hash of an object's code, closure and weights, and the user's modules that it can reach.

    The hash is random if the object cannot be pickled, so that nothing is reused for it.
    """
    stream = io.BytesIO()
    pickler = _PortableFingerprinter(stream)
    try:
        pickler.dump(value)
    except Exception:  # Pickling runs the object's own code, which can raise anything.
        stream.write(secrets.token_bytes(12))
    modules = _reachable({*pickler.modules, _module_name(definition(value))})
    return digest(without_class_ids(stream.getvalue())), modules


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _nested(inner)


def _functions(values: Iterable[object], file: str) -> Iterator[FunctionType]:
    """The functions and methods among ``values`` that were compiled from ``file``."""
    for value in values:
        for member in list(vars(value).values()) if isinstance(value, type) else [value]:
            function = member.__func__ if isinstance(member, staticmethod | classmethod) else member
            if isinstance(function, FunctionType):
                function = inspect.unwrap(function)
                if isinstance(function, FunctionType) and function.__code__.co_filename == file:
                    yield function


def _is_plain(value: object) -> bool:
    """Whether it is a setting. An absolute path is not, since it changes when a project moves."""
    if type(value) is dict:
        return all(map(_is_plain, value.items()))
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    if isinstance(value, str):
        return not os.path.isabs(value)
    return value is None or isinstance(value, int | float)


def global_values(modules: Mapping[str, ModuleType]) -> dict[str, str]:
    """A hash of each plain global that the modules' functions use, by ``module.NAME``.

    They stand in for the files, such as a configuration, that the modules read as they loaded.
    """
    used = {
        name
        for names in map(module_globals, modules.values())
        for function in _functions(list(names.values()), names.get("__file__", ""))
        for code in _nested(function.__code__)
        for name in code.co_names
    }
    return {
        f"{module_name}.{name}": digest(repr(value))
        for module_name, module in modules.items()
        for name, value in list(module_globals(module).items())
        if name in used and not name.startswith("__") and _is_plain(value)
    }


def _differs(value: object, literal: ast.expr) -> bool:
    with suppress(ValueError, TypeError):
        return _is_plain(value) and ast.literal_eval(literal) != value
    return False


def _literals_differ(names: Mapping[str, Any], body: list[ast.stmt]) -> bool:
    """Whether a constant or a default argument is not what these statements make it."""
    last: dict[str, ast.AST] = {}
    for node in body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            last[node.name] = node
        else:
            stored = [one for one in ast.walk(node) if isinstance(one, ast.Name)]
            last.update({one.id: node for one in stored if isinstance(one.ctx, ast.Store)})
    for name in last.keys() & names.keys():
        made, value = last[name], names[name]
        if isinstance(made, ast.ClassDef) and isinstance(value, type):
            differs = _literals_differ(vars(value), made.body)
        elif isinstance(made, ast.FunctionDef) and isinstance(value, FunctionType):
            differs = any(map(_differs, value.__defaults__ or (), made.args.defaults))
        elif isinstance(made, ast.Assign | ast.AnnAssign) and made.value is not None:
            target = made.targets[0] if isinstance(made, ast.Assign) else made.target
            differs = isinstance(target, ast.Name) and _differs(value, made.value)
        else:
            differs = False
        if differs:
            return True
    return False


def _edited_since_start(file: str) -> bool:
    """Whether the file changed after this process began, whose start is known to a second."""
    return bool(os.stat(file).st_ctime > psutil.Process().create_time() - 1)


def require_current(module: ModuleType, given: object) -> None:
    """Refuse a loaded module whose file now says something else than it, or ``given``, does."""
    names = module_globals(module)
    file, loader = names.get("__file__") or "", names.get("__loader__")
    # Other loaders rewrite the code as they import it, so it cannot be compared with its file.
    if type(loader) is not SourceFileLoader or not os.path.isfile(file):
        return
    remedy = (
        "Restart Python or reload the module, and pass the new object. Or name it as "
        "FILE.py:NAME, which always runs the files as they are."
    )
    try:
        tree = ast.parse(Path(file).read_bytes(), file)
        compiled = compile(tree, file, "exec", dont_inherit=True)
    except (SyntaxError, ValueError) as error:
        raise InputError("was edited after Python imported it", remedy, file) from error
    if _instructions(loader.get_code(loader.name)) != _instructions(compiled):
        cause = "differs from the bytecode that Python has cached for it"
        raise InputError(cause, "Delete the __pycache__ beside it, and restart Python.", file)
    current = {code.co_name: set[str]() for code in _nested(compiled)}
    for code in _nested(compiled):
        current[code.co_name].add(_instructions(code))
    # A reload leaves behind the functions that the file no longer has. They do no harm.
    loaded = [one.__code__ for one in _functions([*names.values(), definition(given)], file)]
    stale = any(_instructions(c) not in current.get(c.co_name, {_instructions(c)}) for c in loaded)
    if _edited_since_start(file) and (stale or _literals_differ(names, tree.body)):
        raise InputError("was edited after Python imported it", remedy, file)

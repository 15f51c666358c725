"""A recipe's own arguments: ``NAME=VALUE`` as it is typed, and the values that it stands for."""

from __future__ import annotations

import ast
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

_WORDS = {"true": True, "false": False, "none": None, "null": None}


def _value(text: str) -> Any:
    """A Python literal, true, false or none in any case, or else the text itself."""
    text = text.strip()
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError):
        return _WORDS.get(text.lower(), text)


def _values(text: str) -> list[Any]:
    """Values between commas. A comma inside brackets or quotes belongs to its value."""
    source = f"[{text}]"
    try:
        listed = ast.parse(source, mode="eval").body
    except (SyntaxError, ValueError):
        listed = None
    if not isinstance(listed, ast.List):
        return [_value(part) for part in text.split(",") if part.strip()]
    return [_value(ast.get_source_segment(source, part) or "") for part in listed.elts]


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value


def _literal(name: str, value: Any) -> str:
    text = repr(value := _plain(value))
    if _value(text) != value:
        raise ValueError(
            f"{name} must be a number, a string, a boolean, None, or a list or dict of them; "
            "bind any other object with functools.partial"
        )
    return text


def as_typed(given: Any, several: bool) -> Any:
    """A dict from TOML or Python, as it would be typed. With ``several``, its values are lists."""
    if not isinstance(given, Mapping):
        return given
    typed = []
    for name, value in given.items():
        if several and not isinstance(_plain(value), list | tuple | range):
            raise ValueError(f"{name} needs a list of values")
        values = value if several else [value]
        typed.append(f"{name}={','.join(_literal(name, one) for one in values)}")
    return tuple(typed)


def _by_name(typed: Sequence[str]) -> dict[str, str]:
    texts: dict[str, str] = {}
    for entry in typed:
        name, equals, text = entry.partition("=")
        name = name.strip().replace("-", "_")
        if not (equals and name.isidentifier() and text.strip()):
            raise ValueError(f"{entry!r} is not of the form NAME=VALUE")
        if name in texts:
            raise ValueError(f"{name} is given twice")
        texts[name] = text
    return texts


def fixed_arguments(typed: Sequence[str]) -> dict[str, Any]:
    """The value of each ``NAME=VALUE``."""
    return {name: _value(text) for name, text in _by_name(typed).items()}


def swept_arguments(typed: Sequence[str]) -> list[dict[str, Any]]:
    """Every combination of the values of each ``NAME=A,B``; one empty one if nothing is swept."""
    lists = {name: _values(text) for name, text in _by_name(typed).items()}
    for name, values in lists.items():
        if len(set(map(str, values))) < max(2, len(values)):
            raise ValueError(f"{name} needs two or more different values, as in {name}=1,2")
    return [dict(zip(lists, values, strict=True)) for values in product(*lists.values())]

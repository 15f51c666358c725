"""The source, the registry and the manual name the same warnings."""

import ast
import re
from pathlib import Path

import lamaudit
from lamaudit.core import notices
from lamaudit.core.notices import WARNINGS

MANUAL = Path(__file__).parents[2] / "docs" / "report.md"
# For each function that takes a code, its place among the arguments.
TAKE_A_CODE = {"Notice": 0, "warn": 0, "leave_out": 2}


def source_nodes():
    for path in Path(lamaudit.__file__).parent.rglob("*.py"):
        if path != Path(notices.__file__):
            yield from ast.walk(ast.parse(path.read_text(encoding="utf-8")))


def texts(nodes):
    return {node.value for node in nodes if isinstance(node, ast.Constant)}


def test_the_source_gives_the_registered_codes_and_no_others():
    nodes, given = list(source_nodes()), set()
    for call in (node for node in nodes if isinstance(node, ast.Call)):
        name = getattr(call.func, "id", None) or getattr(call.func, "attr", None)
        if name in TAKE_A_CODE and call.args and ast.unparse(call.func) != "warnings.warn":
            code = call.args[TAKE_A_CODE[name]]
            assert not isinstance(code, ast.JoinedStr), f"spell out {ast.unparse(code)}"
            given |= texts([code.body, code.orelse] if isinstance(code, ast.IfExp) else [code])
    assert given - WARNINGS.keys() == set()
    # Some codes reach their call through a variable.
    assert WARNINGS.keys() - texts(nodes) == set()


def test_the_manual_lists_each_code_under_its_severity():
    rows = re.findall(
        r"^\| (\w+) \| (`.*`) \|$", MANUAL.read_text("utf-8").split("## Warnings")[1], re.M
    )
    listed = {code: severity for severity, codes in rows for code in re.findall("`(.+?)`", codes)}
    assert listed == {code: kind.severity.name.lower() for code, kind in WARNINGS.items()}

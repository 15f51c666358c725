import importlib
import os
import sys
import types

import pytest

from lamaudit.core.errors import InputError
from lamaudit.usercode.checkouts import borrowed


@pytest.mark.parametrize("ending", ["", "import absent_package"])
def test_borrowed_code_leaves_no_trace(tmp_path, monkeypatch, ending):
    (tmp_path / "__init__.py").write_text("import a_training_framework")
    (tmp_path / "net.py").write_text(
        "import os, sys\nfrom heavy.parts import VALUE\nsys.path.append('theirs')\n"
        f"os.environ.update(LAMAUDIT_OLD='theirs', LAMAUDIT_NEW='theirs')\n{ending}"
    )
    own = types.ModuleType("src")
    monkeypatch.setitem(sys.modules, "src", own)
    monkeypatch.setenv("LAMAUDIT_OLD", "ours")
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    before = dict(os.environ), list(sys.path), dict(sys.modules)
    try:
        with borrowed({"src": tmp_path}, {"heavy.parts": {"VALUE": 7}}):
            outcome = importlib.import_module("src.net").VALUE
    except InputError as error:
        outcome = "absent_package" in error.cause
    assert outcome == (True if ending else 7)
    assert (dict(os.environ), sys.path, sys.modules) == before
    assert not sys.dont_write_bytecode and not list(tmp_path.rglob("*.pyc"))

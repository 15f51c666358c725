import pickle
from pathlib import Path

import pytest
from support.usercode import load_object

from lamaudit.core.errors import InputError
from lamaudit.usercode.loading import absolute_spec
from lamaudit.usercode.released import spec_identity


def test_dataclasses_and_late_sibling_imports_work(write):
    write("my code/late_helper.py", "SCALE = 3")
    write(
        "my code/a-model.py",
        "from __future__ import annotations\n"
        "from dataclasses import dataclass\n"
        "@dataclass\n"
        "class Model:\n"
        "    offset: int = 1\n"
        "    def __call__(self, x):\n"
        "        from late_helper import SCALE\n"
        "        return SCALE * x + self.offset\n"
        "if __name__ == '__main__':\n"
        "    raise SystemExit\n",
    )
    model = load_object("my code/a-model.py:Model")()
    assert pickle.loads(pickle.dumps(model))(2) == 7


def test_files_and_siblings_of_one_name_stay_apart(write):
    for folder in ("one", "two"):
        write(f"{folder}/twin_helper.py", f"NAME = {folder!r}")
        write(f"{folder}/model.py", "from twin_helper import NAME")
    assert [load_object(f"{folder}/model.py:NAME") for folder in ("one", "two")] == ["one", "two"]


def test_relative_imports_inside_a_package(write):
    write("repo/own_package/__init__.py", "")
    write("repo/own_package/layers.py", "WIDTH = 5")
    write("repo/own_package/nets/__init__.py", "")
    write("repo/own_package/nets/model.py", "from ..layers import WIDTH")
    spec = "repo/own_package/nets/model.py:WIDTH"
    assert load_object(spec) == 5
    assert "layers.py" in [file.name for file in spec_identity(spec)[1]]


def test_the_first_releases_digest_follows_imports_and_nothing_else(write):
    def source_digest(spec):
        return spec_identity(spec)[0]

    write("a/deep.py", "import shallow")
    write("a/shallow.py", "import deep, json")
    write("a/model.py", "raise SystemExit\ndef f():\n    import shallow")
    first = source_digest("a/model.py:f")
    write("a/unrelated.py", "x = 1")
    Path("a").rename("b")
    assert source_digest("b/model.py:f") == first != source_digest("b/model.py:g")
    write("b/deep.py", "x = 2")
    assert source_digest("b/model.py:f") != first


def test_an_absolute_spec_works_from_another_folder(write, monkeypatch):
    write("c:d/model.py", "class Holder:\n    value = 4")
    spec = absolute_spec("c:d/model.py:Holder.value")
    monkeypatch.chdir("/")
    assert load_object(spec) == 4


@pytest.mark.parametrize(
    ("text", "spec", "message"),
    [
        ("", "model.py", "FILE.py:NAME"),
        ("", "absent.py:f", "no such file"),
        ("def encode(): ...", "model.py:encoder", "Did you mean 'encode'"),
        ("def f(:", "model.py:f", "not valid Python.*line 1"),
        ("\n\nimport absent_package", "model.py:f", "line 3: .*ModuleNotFoundError.*Install it"),
        ("raise SystemExit(2)", "model.py:f", "SystemExit.*__main__"),
    ],
)
def test_errors_name_the_cause(write, text, spec, message):
    write("model.py", text)
    with pytest.raises(InputError, match=message):
        load_object(spec)

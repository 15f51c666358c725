import importlib
import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
from support.usercode import load_object

from lamaudit.core.errors import InputError
from lamaudit.jobs.job import Job
from lamaudit.jobs.pickling import JobPickler
from lamaudit.usercode.user_code import UserCode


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
    code = UserCode.of("my code/a-model.py:Model")
    with code.running():
        model = code.load()()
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


def test_the_first_releases_digest_follows_imports_and_nothing_else(write):
    def source_digest(spec):
        return UserCode.of(spec).stored_identity(Path("no-folder"))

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
    code = UserCode.of("c:d/model.py:Holder.value")
    monkeypatch.chdir("/")
    assert code.load() == 4


def called(spec):
    code = UserCode.of(spec)
    with code.running():
        return code.load()()


COUNTED = "print(__name__, file=open('imports', 'a'))\n"


def imports():
    return sorted(Path("imports").read_text().split())


@pytest.mark.parametrize("held", ["", "registers", "first"])
def test_a_file_and_its_helpers_are_imported_once(write, held):
    write("registers.py", COUNTED)
    write("first.py", f"{COUNTED}import registers\nwork = other = lambda: 1")
    write("sub/second.py", f"{COUNTED}import registers, first\nwork = lambda: 2")
    if held:
        sys.path.insert(0, str(Path.cwd()))
        importlib.import_module(held)
    specs = ["first.py:work", "sub/second.py:work", "first.py:other"] * 2
    assert list(map(called, specs)) == [1, 2, 1] * 2
    assert imports() == ["first", "registers", "second"]


def test_a_helper_in_a_folder_that_two_files_add_is_imported_once(write):
    write("src/registers.py", COUNTED)
    for name in ("one", "two"):
        write(f"{name}/a.py", "import sys\nsys.path.append('src')\nimport registers\nwork = int")
        assert called(f"{name}/a.py:work") == 0
    assert imports() == ["registers"] and "registers" not in sys.modules


def test_an_edited_file_runs_anew_and_its_helpers_only_if_one_was_edited(write):
    write("helper.py", f"{COUNTED}VALUE = 1")
    for factor in (1, 2):
        write("mine.py", f"from helper import VALUE\nwork = lambda: {factor} * VALUE")
        assert called("mine.py:work") == factor and imports() == ["helper"]
    before = Path("helper.py").stat().st_mtime_ns
    write("helper.py", f"{COUNTED}VALUE = 3")
    os.utime("helper.py", ns=(before + 1, before + 1))  # Python's bytecode would pass for current.
    assert called("mine.py:work") == 6


@pytest.mark.parametrize("package", ["nets.py", "nets/__init__.py", "nets/core.py"])
def test_two_wrappers_in_one_folder_each_get_their_own_repository(write, package):
    module = package.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
    for value, name in enumerate(("one", "two")):
        write(f"{name}_repo/{package}", f"VALUE = {value}")
        lines = f"import sys\nsys.path.insert(0, '{name}_repo')\ndef work():\n    import {module}"
        write(f"{name}.py", f"{lines}\n    return {module}.VALUE")
    before = list(sys.path)
    assert [called(f"{name}.py:work") for name in ("one", "two") * 2] == [0, 1] * 2
    assert sys.path == before


def two_repositories(write):
    for name in ("one", "two"):
        write(f"{name}_repo/nets.py", f"work = lambda: {name!r}")


@pytest.mark.parametrize(
    "lines",
    [
        "sys.path.insert(0, '{}_repo')\nfrom nets import work\nsys.path.pop(0)",
        "os.chdir('{}_repo')\nsys.path.insert(0, '.')\nfrom nets import work",
        "sys.path.append('{}_repo')\nfrom nets import work",
    ],
)
@pytest.mark.parametrize("files", [("one", "two"), ("edited", "edited")])
def test_a_file_gets_the_repository_that_it_names_however_it_does_so(write, lines, files):
    two_repositories(write)
    for file, name in zip(files, ("one", "two"), strict=True):
        write(f"{file}.py", f"import os, sys\n{lines.format(name)}")
        assert called(f"{file}.py:work") == name


def test_one_relative_path_leads_each_file_to_its_own_repository_also_later(write):
    for name in ("one", "two"):
        write(f"{name}_repo/src/nets.py", f"name = {name!r}")
        lines = f"import os, sys\nos.chdir('{name}_repo')\nsys.path.insert(0, 'src')\n"
        write(f"{name}.py", lines + "def work():\n    import nets\n    return nets.name")
    codes = [UserCode.of(f"{name}.py:work") for name in ("one", "two")]
    works = [code.load() for code in codes]
    for code, work, name in zip(codes, works, ("one", "two"), strict=True):
        with code.running():
            assert work() == name


@pytest.mark.parametrize(
    "change",
    ["sys.path.insert(0, 'one_repo')", "os.chdir('one_repo')\nsys.path.append(os.getcwd())"],
)
def test_a_shared_helper_sets_the_path_and_folder_of_every_file(write, change):
    two_repositories(write)
    write("paths.py", f"{COUNTED}import os, sys\n{change}")
    for file in "ab":
        write(f"{file}.py", "import os, paths, nets\nwork = lambda: (nets.work(), os.getcwd())")
    assert called("a.py:work") == called("b.py:work") and imports() == ["paths"]


@pytest.mark.parametrize("before", ["a", "ab"])
def test_no_file_is_handed_a_helper_that_was_edited(write, before):
    write("inner.py", "work = lambda: 1")
    for file, helper in (("outer", "inner"), ("a", "outer"), ("b", "outer")):
        write(f"{file}.py", f"from {helper} import work")
    assert {called(f"{file}.py:work") for file in before} == {1}
    write("inner.py", "work = lambda: 22")
    assert called("b.py:work") == called("a.py:work") == 22


def test_a_notebook_below_the_project_shares_its_helpers(write, monkeypatch):
    write("registers.py", COUNTED)
    write("mine.py", "import registers\nwork = lambda: registers")
    write("notebooks/empty", "")
    sys.path.append(str(Path.cwd()))
    held = importlib.import_module("registers")
    monkeypatch.chdir("notebooks")
    assert called("../mine.py:work") is held


def test_relative_imports_need_no_init_file(write):
    write("bare/layers.py", "WIDTH = 5")
    write("bare/nets/model.py", "from ..layers import WIDTH")
    assert load_object("bare/nets/model.py:WIDTH") == 5


def test_each_call_starts_in_the_folder_of_the_import(write):
    write("inner/inner/c", "")
    write("moves.py", "import os\nwork = lambda: os.chdir('inner') or os.getcwd()")
    assert called("moves.py:work") == called("moves.py:work")


def test_the_callers_module_of_the_same_name_is_not_used_and_comes_back(write):
    write("shadowed.py", "VALUE = 'caller'")
    write("project/shadowed.py", "VALUE = 'own'")
    write("project/mine.py", "import shadowed\nwork = lambda: shadowed.VALUE")
    sys.path.insert(0, str(Path.cwd()))
    held = importlib.import_module("shadowed")
    assert called("project/mine.py:work") == "own" and sys.modules["shadowed"] is held


def test_the_code_keeps_its_working_folder_and_the_caller_its_own(write, tmp_path):
    write("inner/c", "found")
    write("code.py", "import os\nos.chdir('inner')\nwork = lambda: open('c').read()")
    assert called("code.py:work") == called("code.py:work") == "found" and Path.cwd() == tmp_path


@pytest.mark.parametrize("folder", [".", "elsewhere"])
def test_an_object_reaches_a_worker_as_it_is_and_not_as_an_import_finds_it(write, tmp_path, folder):
    write(
        f"{folder}/held.py", "import lamaudit\ndef work():\n    return lamaudit and 'as imported'"
    )
    os.utime(f"{folder}/held.py", (1, 1))
    sys.path.insert(0, str(tmp_path / folder))
    job = Job(("key",), "label", importlib.import_module("held").work)
    write("held.py", "def work():\n    return 'edited since'")
    sys.path[0] = str(tmp_path)
    script = "import pickle, sys; print(pickle.load(sys.stdin.buffer).work())"
    sent = JobPickler(tmp_path).dumps(job)
    assert subprocess.check_output([sys.executable, "-c", script], input=sent) == b"as imported\n"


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


@pytest.mark.parametrize(
    "text",
    [
        "def work(width={}): pass",
        "def work(*, sizes=[{}]): pass",
        "work = functools.partial(max, key={})",
        "@torch.no_grad()\ndef work(): return {}",
        "class Work:\n    def __call__(self): return {}\nwork = Work()",
    ],
)
def test_an_object_that_was_written_anew_is_other_code(text):
    def hashed(number):
        exec(
            f"import functools, torch\n{text.format(number)}", notebook := {"__name__": "__main__"}
        )
        return UserCode.of(notebook["work"]).source_hash

    assert hashed(1) == hashed(1) != hashed(2)

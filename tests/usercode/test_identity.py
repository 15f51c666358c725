"""What gives the user's code a new identity, and what does not."""

import importlib
import os
import pickle
import py_compile
import shutil
import sys
from pathlib import Path

import cloudpickle
import h5py
import numpy as np
import pytest
import safetensors.torch
import torch

import lamaudit
from lamaudit.core.errors import InputError
from lamaudit.core.store import Entry, Store
from lamaudit.usercode.released import object_identity, spec_identity
from lamaudit.usercode.user_code import UserCode

SPEC = "project/scripts/code.py:work"
HEADER = """
import importlib, json, os, pathlib, subprocess, sys
import h5py, numpy, safetensors.torch, torch
ROOT = pathlib.Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "src"))
"""


def command(given=SPEC, store="store"):
    """What a command does: it identifies the code, and calls it under watch."""
    code = UserCode.of(given).identified(Store(store))
    with code.watched():
        return code.identity, code.load()()


def module_with(value):
    Path("project/src").mkdir(exist_ok=True)
    Path("project/src/helper.py").write_text(f"VALUE = {value}")


def hdf5_with(value):
    with h5py.File("project/w.h5", "w") as file:
        file["w"] = value


READERS = {
    "import": ("importlib.import_module('hel' + 'per').VALUE", module_with),
    "json": (
        "json.loads((ROOT / 'c.json').read_text())",
        lambda value: Path("project/c.json").write_text(str(value)),
    ),
    "torch.load": (
        "torch.load(str(ROOT / 'model_best.pth.tar'), mmap=True).item()",
        lambda value: torch.save(torch.tensor(value), "project/model_best.pth.tar"),
    ),
    "safetensors": (
        "safetensors.torch.load_file(ROOT / 'w')['w'].item()",
        lambda value: safetensors.torch.save_file({"w": torch.tensor(value)}, "project/w"),
    ),
    "hdf5": ("h5py.File(ROOT / 'w.h5')['w'][()]", hdf5_with),
    "memmap": (
        "int(numpy.memmap(ROOT / 'w.raw')[0])",
        lambda value: Path("project/w.raw").write_bytes(np.uint8(value).tobytes()),
    ),
    "child's script": (
        "int(subprocess.check_output(['sh', 'project/child.sh']))",
        lambda value: Path("project/child.sh").write_text(f"echo {value}"),
    ),
}


@pytest.mark.parametrize("form", ["found = {}\nwork = lambda: found", "work = lambda: {}"])
@pytest.mark.parametrize("reader", READERS)
def test_a_file_counts_whether_it_is_read_on_loading_or_in_the_call(write, reader, form):
    expression, save = READERS[reader]
    write("project/scripts/code.py", HEADER + form.format(expression))
    found = []
    for value in (1, 1, 2, 1):
        save(value)
        found.append(command())
    first, same, other, back = found
    assert first == same == back and first[1] == 1
    assert other[0] != first[0] and other[1] == 2


def test_stale_bytecode_and_a_module_that_the_process_holds_are_not_run(write):
    write("project/scripts/code.py", HEADER + "import helper\nwork = lambda: helper.VALUE")
    module_with(1)
    sys.path.insert(0, str(Path("project/src").absolute()))
    py_compile.compile(helper := "project/src/helper.py")
    held, times, first = importlib.import_module("helper"), Path(helper).stat(), command()
    module_with(2)
    os.utime(helper, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert importlib.reload(held).VALUE == 1  # Python itself is fooled.
    second = command()
    assert (first[1], second[1]) == (1, 2) and first[0] != second[0]
    assert sys.modules["helper"] is held and held.VALUE == 1


def test_another_helper_of_the_same_name_on_the_path_counts(write):
    write("code.py", "def work():\n    import elsewhere\n    return elsewhere.VALUE")
    found = []
    for value in (1, 2):
        write(f"lib{value}/elsewhere.py", f"VALUE = {value}")
        sys.path.insert(0, str(Path(f"lib{value}").absolute()))
        found.append(command("code.py:work"))
    assert found[0][0] != found[1][0] and (found[0][1], found[1][1]) == (1, 2)


def test_a_file_that_it_tried_in_vain_counts_when_it_appears(write):
    text = "def work():\n    try:\n        return open('x.txt').read()\n    except OSError: pass"
    write("code.py", text)
    first = command("code.py:work")
    assert command("code.py:work") == first
    write("x.txt", "now")
    assert command("code.py:work")[0] != first[0]


OWN_OUTPUTS = """
history = (ROOT / "log").read_text() if (ROOT / "log").exists() else ""
def work():
    (ROOT / "log").write_text(history + "x")
    for name, save, load in [
        ("last.pt", torch.save, torch.load),
        ("last.st", safetensors.torch.save_file, safetensors.torch.load_file),
    ]:
        before = load(ROOT / name)["n"] if (ROOT / name).exists() else torch.zeros(1)
        save({"n": before + 1}, ROOT / name)
    subprocess.run(f"sleep 0.02; echo {len(history)} > {ROOT}/child", shell=True)
    return int((ROOT / "child").read_text())
"""


def test_what_it_writes_itself_does_not_count(write):
    write("project/scripts/code.py", HEADER + OWN_OUTPUTS)
    identities, runs = zip(*(command() for _ in range(3)), strict=True)
    assert runs == (0, 1, 2) and len(set(identities)) == 1
    for name in ("log", "last.pt", "last.st", "child"):
        Path("project", name).unlink()
    assert command()[0] == identities[0]


def test_moving_the_project_and_the_store_changes_nothing(write, tmp_path):
    reads = f"importlib.import_module('helper').VALUE, open({str(tmp_path / 'fixed')!r}).read()"
    write("project/scripts/code.py", f"{HEADER}work = lambda: ({reads})")
    write("fixed", "stays")
    module_with(1)
    first = command()
    Path("deeper/down").mkdir(parents=True)
    shutil.move("project", "deeper/down/renamed")
    shutil.move("store", "deeper/store")
    os.chdir("deeper")
    moved = "down/renamed/scripts/code.py:work"
    assert command(moved) == first
    write("deeper/down/renamed/src/helper.py", "VALUE = 2")
    assert command(moved)[0] != first[0]


def test_an_edit_in_a_copy_of_the_project_counts(write):
    write("project/scripts/code.py", HEADER + "work = lambda: (ROOT / 'c').read_text()")
    write("project/c", "1")
    first = command()
    shutil.copytree("project", "copy")
    assert command("copy/scripts/code.py:work") == first
    write("copy/c", "2")
    assert command("copy/scripts/code.py:work")[0] != first[0]


def test_no_result_is_stored_before_its_files_are_or_after_one_has_changed(write):
    write("code.py", "work = lambda: open('c').read()")
    write("c", "1")
    store = Store("store")
    code = UserCode.of("code.py:work").identified(store)
    with code.watched():
        code.load()()
        store.write("codes/first", Entry())
        assert code.files() == [str(Path("c").absolute())]
    write("c", "2")
    with pytest.raises(InputError, match="c: changed while the command ran"), code.watched():
        code.load()()
        store.write("codes/second", Entry())
    assert not store.has("codes/second")
    write("c", "1")
    assert command("code.py:work")[0] == code.identity


def test_a_damaged_record_is_not_taken_for_a_version_without_files(write):
    write("code.py", "work = lambda: open('c').read()")
    write("c", "1")
    first = command("code.py:work")
    for record in Path("store/usercode").glob("*/*/*.safetensors"):
        if b'/c\\"' in (content := record.read_bytes()):
            record.write_bytes(content.replace(b'/c\\"', b'/d\\"'))
    write("c", "2")
    assert first[0] not in {command("code.py:work")[0] for _ in range(2)}


def test_the_first_releases_identity_holds_until_a_file_that_it_missed_changes(write):
    late = "work = lambda: 0\ndef train():\n    import helper"  # Nothing trains in a repeat.
    write("project/scripts/code.py", HEADER + late)
    module_with(1)
    Store("store").write("weights/released", Entry())
    assert command()[0] == command()[0] == spec_identity(SPEC)[0] != command(store="new")[0]
    module_with(2)
    assert command()[0] != spec_identity(SPEC)[0]


def test_an_object_that_refers_to_lamaudit_has_the_identity_that_the_first_release_gave_it():
    names = (
        "constraint_loss additivity_error reversibility_error algebra_loss repair_loss anchor_loss "
        "variance_hinge impostor load_adapter Model Pixels TrainingData Benchmark InputError"
    )
    used = [getattr(lamaudit, name) for name in names.split()]
    before = pickle.dumps(used)
    assert object_identity(used).identity == "a0e185cdb872a34ab44fcb66"
    assert pickle.dumps(used) == before


def test_a_notebooks_function_that_uses_the_package_keeps_its_identity_and_reaches_workers(write):
    notebook = {"__name__": "__main__"}
    exec("import lamaudit\nwork = lambda: lamaudit.__version__", notebook)
    assert command(notebook["work"]) == command(notebook["work"])
    assert pickle.loads(cloudpickle.dumps(notebook["work"]))() == lamaudit.__version__


def test_the_code_keeps_its_working_folder_and_the_caller_its_own(write, tmp_path):
    write("inner/c", "found")
    write("code.py", "import os\nos.chdir('inner')\nwork = lambda: open('c').read()")
    assert command("code.py:work")[1] == "found" and Path.cwd() == tmp_path


HELD = """
import json
SCALE, CALLS, CONFIG = 1, [], json.load(open("c.json"))
RATE = 1
def inner(x, power=1):
    return x + 1
def work():
    CALLS.append(1)
    return inner(RATE * CONFIG)
"""


@pytest.mark.parametrize(
    ("old", "new"), [("x + 1", "x + 22"), ("RATE = 1", "RATE = 22"), ("power=1", "power=22")]
)
def test_an_object_whose_module_was_edited_is_refused_until_it_is_reloaded(write, old, new):
    write("held.py", HELD)
    write("c.json", "1")
    sys.path.insert(0, str(Path.cwd()))
    held = importlib.import_module("held")
    first = command(held.work)
    assert command(held.work) == first
    write("held.py", HELD.replace(old, new))
    with pytest.raises(InputError, match=r"held\.py: was edited after Python imported it"):
        command(held.work)
    assert command(importlib.reload(held).work)[0] != first[0]


def test_an_object_is_known_by_the_settings_that_its_module_read(write):
    write("held.py", HELD)
    write("c.json", "1")
    sys.path.insert(0, str(Path.cwd()))
    first = command((held := importlib.import_module("held")).work)
    write("c.json", "2")
    second = command(importlib.reload(held).work)
    assert (first[1], second[1]) == (2, 3) and first[0] != second[0]


def test_two_projects_each_get_their_own_helper(write):
    for value, name in enumerate(("one", "two")):
        text = HEADER.replace("insert(0, ", "append(") + "work = lambda: __import__('helper').VALUE"
        write(f"{name}/scripts/code.py", text)
        write(f"{name}/src/helper.py", f"VALUE = {value}")
    before = list(sys.path)
    found = [command(f"{name}/scripts/code.py:work", name + "/out") for name in ("one", "two")]
    assert [value for _, value in found] == [0, 1] and sys.path == before

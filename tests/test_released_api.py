"""Every command, flag, name and setting of the first release is still accepted.

``public_api.json`` lists them, and is never regenerated. In its lists of parameters, ``keyword``
marks one that is passed by name alone, and a final ``=`` one that has a default.
"""

import inspect
import json
import pkgutil
import shutil
from pathlib import Path

import pytest

import lamaudit
from lamaudit.cli.main import main

FORMAT_1 = Path(__file__).parent / "fixtures" / "format_1"
RELEASED = json.loads((FORMAT_1 / "public_api.json").read_text(encoding="utf-8"))

# Each call fails on its absent input, once its settings have been accepted.
CALLS = {
    "demo": lambda **given: lamaudit.demo(out=FORMAT_1 / "features.npz" / "absent", **given),
    "inspect": lambda **given: lamaudit.inspect("./absent.npz", **given),
    "extract": lambda **given: lamaudit.extract("./absent.npz", out="out.npz", **given),
    "run": lambda **given: lamaudit.run("./absent.npz", out="out", **given),
    "recipe": lambda **given: lamaudit.run(
        "./absent.npz", out="out", recipe="absent.py:f", **given
    ),
    "score": lambda **given: lamaudit.score(
        "./absent.npz", out="out", model="absent.py:f", **given
    ),
    "check": lambda **given: lamaudit.check("absent.py:f", **given),
    "plan": lambda **given: lamaudit.plan("./absent.npz", out="out", **given),
    "collect": lambda **given: lamaudit.collect("absent", **given),
    "seeds": lambda **given: lamaudit.seeds("absent.csv", **{"compare": ("a", "b"), **given}),
    "policy": lambda **given: lamaudit.policy("absent.py:f", out="out", **given),
}


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_takes(function, released):
    """Both the shortest and the longest released call still bind, to the same parameters."""
    signature = inspect.signature(function)
    first = ["self"] if "self" in signature.parameters else []
    kinds = {parameter.kind for parameter in signature.parameters.values()}
    for stars, kind in (("*", "VAR_POSITIONAL"), ("**", "VAR_KEYWORD")):
        if any(name == stars + name.lstrip("*") for name in released):
            assert getattr(inspect.Parameter, kind) in kinds
    longest = [name for name in released if not name.startswith("*")]
    for names in (longest, [name for name in longest if not name.endswith("=")]):
        names = [name.removesuffix("=") for name in names]
        positional = first + [name for name in names if " " not in name]
        keywords = {name.split()[1]: name.split()[1] for name in names if " " in name}
        bound = signature.bind(*positional, **keywords).arguments
        assert all(bound.get(name) == name for name in positional)


def assert_offers(found, released):
    if "parameters" in released:
        assert_takes(found, released["parameters"])
    for name, parameters in released.get("methods", {}).items():
        assert_takes(getattr(found, name), parameters)
    bases = getattr(found, "__mro__", ())
    declared = {name for base in bases for name in inspect.get_annotations(base)}
    absent = [name for name in released.get("attributes", []) if not hasattr(found, name)]
    assert set(absent) <= declared


@pytest.mark.parametrize("command", RELEASED["commands"])
def test_flags(command, capsys):
    words = " ".join(RELEASED["commands"][command]).split()
    # The parser names everything that it does not know, so the last flag must be named alone.
    assert main([command, *words, "--never-a-flag"]) == 2
    assert "unrecognized arguments: --never-a-flag." in capsys.readouterr().err


@pytest.mark.parametrize("name", RELEASED["names"])
def test_names(name):
    assert name in lamaudit.__all__
    assert_offers(getattr(lamaudit, name), RELEASED["names"][name])


@pytest.mark.parametrize("path", RELEASED["import_paths"])
def test_documented_import_paths(path):
    module, _, name = path.rpartition(".")
    assert_offers(pkgutil.resolve_name(f"{module}:{name}"), RELEASED["import_paths"][path])


def test_the_cells_of_a_plan():
    plan = lamaudit.Plan(shutil.copytree(FORMAT_1 / "plan", "plan"))
    assert_offers(type(plan.cell("algebra-real-seed0")), RELEASED["plan_cell"])


@pytest.mark.parametrize("function", RELEASED["settings"])
def test_settings_and_their_choices(function):
    for name, choices in RELEASED["settings"][function].items():
        # Only a setting that is known gets as far as the check of its value.
        refusal = f"--{name.replace('_', '-')} cannot be|unknown {name} '<object"
        with pytest.raises(lamaudit.InputError, match=refusal):
            CALLS[function](**{name: object()})
        for choice in choices:
            # A choice that needs another, as --objectives anchor does, is still a known one.
            with pytest.raises(lamaudit.InputError, match=r"absent|Change one of these settings"):
                CALLS[function](**{name: choice})

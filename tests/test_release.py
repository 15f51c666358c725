"""A new user's paths, each in an empty environment outside the checkout. They test HEAD."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.release

ROOT = Path(__file__).resolve().parents[1]
CONSTRAINED = ["--constraint", ROOT / "constraints.txt"]


def call(*words, cwd, **variables):
    environment = {**os.environ, "PIP_NO_CACHE_DIR": "1", **variables}
    for name in ("PYTHONPATH", "PYTHONDONTWRITEBYTECODE", "MAKEFLAGS", "VIRTUAL_ENV"):
        environment.pop(name, None)
    words = [str(word) for word in words]
    done = subprocess.run(words, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, f"{words}\n{done.stdout[-6000:]}\n{done.stderr[-3000:]}"
    return done.stdout


def environment_with(folder, *requirements):
    call(sys.executable, "-m", "venv", "venv", cwd=folder)
    call(folder / "venv/bin/pip", "install", "--no-compile", *requirements, cwd=folder)
    return folder / "venv/bin"


@pytest.fixture
def clone(tmp_path):
    call("git", "clone", ROOT, "checkout/lamaudit", cwd=tmp_path)
    if (ROOT.parent / "shared").is_dir():
        (tmp_path / "checkout/shared").symlink_to(ROOT.parent / "shared")
    return tmp_path / "checkout/lamaudit"


def test_the_readme_s_two_commands(clone):
    assert "Keep model A" in call("make", "demo", cwd=clone)
    assert " passed" in call("make", "test", cwd=clone)
    assert call("git", "status", "--porcelain", cwd=clone) == ""


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_demo_with_core_dependencies_only(origin, clone, tmp_path):
    package = f"git+{clone.as_uri()}"
    if origin == "wheel":
        call(sys.executable, "-m", "pip", "wheel", "--no-deps", clone, cwd=tmp_path)
        [package] = tmp_path.glob("lamaudit-*.whl")
    programs = environment_with(tmp_path, *CONSTRAINED, package)
    assert not re.search(
        r"^(av|transformers)=", call(programs / "pip", "freeze", cwd=tmp_path), re.M
    )
    printed = call(programs / "lamaudit", "demo", "--steps", 200, cwd=tmp_path)
    assert "model B" in printed
    assert (tmp_path / "runs/demo/report.html").is_file()


def test_the_fast_tests_at_the_lowest_declared_versions(clone, tmp_path):
    declared = (clone / "pyproject.toml").read_text().partition("\ndependencies")[2]
    floors = dict(re.findall(r'"([\w-]+)>=([\d.]+)"', declared.partition("\n[tool")[0]))
    assert {"torch", "numpy", "av"} <= floors.keys()
    (tmp_path / "floors.txt").write_text("".join(f"{n}=={v}\n" for n, v in floors.items()))
    programs = environment_with(tmp_path, "-c", "floors.txt", "-e", f"{clone}[all,test]")
    printed = call(programs / "pytest", "-q", "-n", "auto", cwd=clone, OMP_NUM_THREADS="1")
    assert " passed" in printed

"""The manual's examples run, its links lead somewhere, and it lists the public names."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import lamaudit
from lamaudit.data.formats.features_file import write_features
from lamaudit.data.worlds import simulate

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
TESTED = re.compile(r"^<!-- tested -->\n+```(sh|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def text(page):
    return page.read_text(encoding="utf-8")


@pytest.mark.system
@pytest.mark.parametrize(
    "page", [page for page in PAGES if "<!-- tested -->" in text(page)], ids=lambda page: page.name
)
def test_the_examples_run(page, tmp_path):
    blocks = TESTED.findall(text(page))
    assert len(blocks) == text(page).count("<!-- tested -->\n")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    write_features(simulate(recordings=24, frames=16).dataset, tmp_path / "features.npz")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for language, code in blocks:
        runner = ["bash", "-e", "-c"] if language == "sh" else [sys.executable, "-c"]
        done = subprocess.run(
            [*runner, code],
            cwd=tmp_path,
            env={**os.environ, "PATH": path},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, f"{code}\n{done.stdout}\n{done.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", text(page)):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", text(target), re.MULTILINE)
            slugs = {re.sub(r"[^\w\- ]", "", line.lower()).replace(" ", "-") for line in headings}
            assert anchor in slugs, f"{file}#{anchor}"


def test_every_public_name_loads_and_is_documented():
    for name in lamaudit.__all__:
        assert getattr(lamaudit, name).__doc__, name
        assert f"`{name}" in text(ROOT / "docs/report.md"), name


def test_importing_the_package_and_asking_for_help_load_neither_torch_nor_numpy():
    code = (
        "import contextlib, sys, lamaudit.cli.main as cli\n"
        "for command in cli.COMMANDS:\n"
        "    with contextlib.suppress(SystemExit): cli.main([command, '--help'])\n"
        "assert not {'torch', 'numpy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True, stdout=subprocess.DEVNULL)

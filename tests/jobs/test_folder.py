"""Run folders, and ``lamaudit status``."""

import json
import shutil
from pathlib import Path

import pytest

from lamaudit.api.status import status
from lamaudit.cli.main import main
from lamaudit.core.errors import InputError
from lamaudit.core.storage import upgrade
from lamaudit.core.storage.folder import MARKER, open_run_folder, read_run_folder
from lamaudit.core.storage.store import Store
from lamaudit.jobs.run import Job, run_jobs
from lamaudit.jobs.settings import ExecutionSettings

ONE = ExecutionSettings(workers=1, device="cpu")


def test_a_folder_or_file_of_the_users_is_refused_untouched(tmp_path):
    (notes := tmp_path / "results.csv").write_text("mine")
    for path, cause in [(tmp_path, "'results.csv'"), (notes, "is a file"), (notes / "a", "cannot")]:
        with pytest.raises(InputError, match=cause), open_run_folder(path):
            pass
    assert list(tmp_path.iterdir()) == [notes] and notes.read_text() == "mine"


def test_a_folder_reopens_even_with_a_damaged_marker_but_not_with_a_newer_one(tmp_path):
    (tmp_path / ".DS_Store").touch()
    with open_run_folder(tmp_path) as folder:
        assert folder.in_use
    assert not read_run_folder(tmp_path).in_use
    (tmp_path / MARKER).write_text('{"form')
    with open_run_folder(tmp_path) as folder:
        assert folder.store.root == tmp_path / "store"
    (tmp_path / MARKER).write_text('{"format": 2}')
    with pytest.raises(InputError, match="newer lamaudit"), open_run_folder(tmp_path):
        pass


def test_status_of_a_foreign_folder_is_bad_input(tmp_path, capsys):
    assert main(["status", str(tmp_path)]) == main(["status", str(tmp_path / "absent")]) == 2
    said = capsys.readouterr().err
    assert "not a lamaudit run folder" in said and "does not exist" in said


def test_status_follows_a_live_run(bench, capsys):
    (bench.root / "break-1").touch()
    bench.hold(2)
    run = bench.spawn(4)
    bench.pid("cell/2")
    assert main(["status", str(bench.out), "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert [job["state"] for job in found["jobs"]] == ["done", "failed", "running", "waiting"]
    assert found["in_use"] and found["done"] == 1 and "Traceback" in found["jobs"][1]["detail"]
    bench.let_go()
    run.communicate(timeout=60)
    assert main(["status", str(bench.out)]) == 0
    assert capsys.readouterr().out.splitlines() == [
        "cell: 3 of 4 jobs done, 1 failed",
        "  failed  cell 1: FloatingPointError: the loss is not finite",
        "Nothing is running. Repeat the run's command to carry on.",
    ]


def test_status_sees_a_cache_elsewhere_and_survives_a_move(bench, tmp_path):
    with open_run_folder(bench.out) as folder:
        run_jobs(bench.jobs(2, stage="features"), Store(tmp_path / "cache"), ONE, "Encoding")
        run_jobs(bench.jobs(3), folder.store, ONE, "Training")
    found = status(shutil.move(bench.out, tmp_path / "moved"))
    assert (found.counts("Encoding")["done"], found.counts("Training")["done"]) == (2, 3)


def test_status_keeps_a_label_from_steering_the_terminal(tmp_path, capsys):
    with open_run_folder(tmp_path) as folder:
        run_jobs([Job(("a",), "[red]\x1b[2J", lambda *_: [])], folder.store, ONE, "Training")
    main(["status", str(tmp_path)])
    shown = "".join(capsys.readouterr())
    assert "\x1b" not in shown and r"[red]\x1b[2J" in shown


@pytest.mark.parametrize(
    ("fixture", "left_alone"),
    [("format_1/run", 0.05), ("format_2/plan", 0.05), ("format_3/late", None)],
)
def test_a_copy_without_hidden_files_is_still_known_by_its_release(tmp_path, fixture, left_alone):
    source = Path(__file__).parents[1] / "fixtures" / fixture
    copy = shutil.copytree(source, tmp_path / "copy", ignore=shutil.ignore_patterns(".*"))
    with open_run_folder(copy):
        assert upgrade.copies_left_alone(copy) == left_alone

"""The run folder, as every command uses it."""

import itertools
import json
import os
import shutil
from pathlib import Path

import pytest
from support.gallery import small_results

from lamaudit.api.adapter_gap import at_trained_gap
from lamaudit.api.command import command
from lamaudit.api.report import report
from lamaudit.core.errors import InputError
from lamaudit.core.storage.results_io import read_results
from lamaudit.core.storage.store import Entry
from lamaudit.report import outputs
from lamaudit.sources.settings import ScoreSettings

KEY = "weights/" + "0" * 24


@pytest.fixture(autouse=True)
def quick_report(monkeypatch):
    def render(results, sections, folder):
        names = ("tables/a.tex", "tables/b.tex", "summary.md", "report.html")
        outputs.write_outputs(folder, dict.fromkeys(names, str(results.rows[0].value)))

    monkeypatch.setattr("lamaudit.api.publish.render", render)
    monkeypatch.setattr("lamaudit.api.publish.sections", lambda results: [])
    monkeypatch.setattr("lamaudit.api.provenance._hardware", dict)
    monkeypatch.setattr("lamaudit.api.provenance._versions", dict)


def finish(name, out, settings=None, seeds=None, **results):
    with command([name, "--out", out], out, settings) as run:
        if seeds:
            run.will_train(seeds)
        return run.publish(small_results(**results))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


def test_no_command_replaces_the_results_of_another(tmp_path):
    names = ("run", "score", "demo", "policy", "seeds", "report", "collect")
    for first in names:
        finish(first, out := tmp_path / first)
        before = contents(out)
        for second in set(names) - {first}:
            with pytest.raises(InputError, match="results of another command"):
                finish(second, out, value=9)
        assert contents(out) == before
        assert finish("plan" if first == "collect" else first, out, value=9).rows[0].value == 9


def test_an_unfinished_training_keeps_its_folder(tmp_path):
    with command(["run"], tmp_path) as run:
        run.will_train(2)
    with pytest.raises(InputError, match="`lamaudit run`"):
        finish("score", tmp_path)


def test_results_on_something_else_are_kept_when_replaced(tmp_path):
    finish("run", tmp_path, value=1)
    finish("run", tmp_path, value=2)
    assert not (tmp_path / "replaced").exists()
    finish("run", tmp_path, dataset="garden", value=3)
    assert [read_results(one).rows[0].value for one in (tmp_path / "replaced/1", tmp_path)] == [
        2,
        3,
    ]


@pytest.mark.parametrize("finished", [True, False])
def test_a_copy_without_its_dotfiles_is_still_ours(tmp_path, finished):
    with command(["run"], tmp_path / "first") as run:
        run.will_train(2)
        run.store.write(KEY, Entry())
        if finished:
            run.publish(small_results())
    shutil.copytree(tmp_path / "first", tmp_path / "copy", ignore=shutil.ignore_patterns(".*"))
    with command(["run"], tmp_path / "copy") as run:
        run.will_train(6)
        assert run.store.intact(KEY) and run.provenance["planned_seeds"] == 2


def test_files_that_only_look_like_ours_are_the_users(tmp_path):
    (tmp_path / "store/weights").mkdir(parents=True)
    (tmp_path / f"store/{KEY}.safetensors").write_text("mine")
    (tmp_path / "report.json").write_text('{"format": 1}')
    with pytest.raises(InputError, match="did not write"):
        finish("run", tmp_path)


def test_the_output_stays_where_it_was_asked_for(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert finish("run", "plain").folder == Path("plain")
    with command(["run"], "out") as run:
        os.chdir("plain")
        assert run.publish(small_results()).folder == tmp_path / "out"
    assert (tmp_path / "out/report.html").is_file() and not Path("out").exists()


def test_wherever_a_report_is_interrupted_it_is_whole_or_marked(tmp_path, monkeypatch):
    write, shown = (
        outputs.write_bytes,
        ("tables/a.tex", "tables/b.tex", "summary.md", "report.html"),
    )
    for allowed in itertools.count():
        finish("run", out := tmp_path / str(allowed), value=1.0)
        calls = itertools.count()

        def interrupted(path, content, calls=calls, allowed=allowed):
            write(path, content)
            if next(calls) == allowed:
                raise KeyboardInterrupt

        with monkeypatch.context() as patch:
            patch.setattr(outputs, "write_bytes", interrupted)
            try:
                finish("run", out, value=2.0)
                break
            except KeyboardInterrupt:
                pass
        assert (out / "UNFINISHED.txt").is_file()
        if (out / "report.html").exists():
            assert {(out / name).read_text() for name in shown} == {"2.0"}
        report(out)
        assert {(out / name).read_text() for name in shown} == {"2.0"}
        assert not (out / "UNFINISHED.txt").exists() and not list(out.rglob("*.bak"))
    assert allowed >= 6


@pytest.mark.parametrize(
    ("model", "given", "seconds"),
    [("lapa", {}, 0.6), ("univla", {}, 1), (print, {}, 1), ("lapa", {"gap_seconds": 2}, 2)],
)
def test_an_adapter_takes_the_gap_that_it_was_trained_at(tmp_path, model, given, seconds):
    assert (
        at_trained_gap([model], ScoreSettings(**given), tmp_path)[0].reading.gap_seconds == seconds
    )


@pytest.mark.parametrize(
    ("model", "given", "frames", "flags"),
    [
        ("alam", {}, 5, []),
        ("adaworld", {}, 2, []),
        ("dreamdojo", {"gap": 4}, 4, []),
        ("alam", {"gap_seconds": 1}, None, ["--gap-seconds", "1.0"]),
    ],
)
def test_an_adapter_takes_its_gap_in_frames(tmp_path, model, given, frames, flags):
    settings, added = at_trained_gap([model], ScoreSettings(**given), tmp_path)
    assert (settings.reading.gap, added) == (frames, flags)


def test_a_folder_keeps_the_gap_that_it_was_made_with(tmp_path):
    def gap(folder):
        settings, flags = at_trained_gap(["lapa"], ScoreSettings(), folder)
        return settings.reading.gap_seconds, flags

    shutil.copytree(Path(__file__).parents[1] / "fixtures/format_1/score", old := tmp_path / "old")
    assert gap(old) == (1, ["--gap-seconds", "1.0"])
    (old / "report.json").unlink()
    assert gap(old)[0] == 1
    finish("score", new := tmp_path / "new", at_trained_gap(["lapa"], ScoreSettings(), new)[0])
    stored = json.loads((new / "report.json").read_text())["provenance"]
    assert "--gap-seconds 0.6" in stored["command"] and gap(new) == (0.6, [])

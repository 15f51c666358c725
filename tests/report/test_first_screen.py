"""What a reader of `score` sees first: the terminal, the page, and the results in a notebook."""

import re
import shutil
from dataclasses import replace
from html import unescape
from pathlib import Path

import pytest
from support.own_models import unmixed_world, value

import lamaudit
from lamaudit.api.publish import publish
from lamaudit.cli.summary import print_summary, table_lines
from lamaudit.core.notices import WARNINGS, Notice
from lamaudit.report.exhibits import Figure, Table
from lamaudit.report.merge import merge
from lamaudit.report.methods import methods_paragraph
from lamaudit.report.opening import Opening
from lamaudit.report.render import page_html
from lamaudit.report.sections import sections

QUICK = {"workers": 1, "held_out": True, "bootstrap_draws": 200, "page": False}
NUISANCE = {0: 3.0, 100: 0.2, 200: 0.0}


def load(path):
    return lambda a, b: (b - a)[:, :4] + float(path.read_text()) * (b - a)[:, 4:]


@pytest.fixture(scope="module")
def checkpoints(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkpoints")
    for step, nuisance in NUISANCE.items():
        (folder / f"step={step}.pt").write_text(str(nuisance))
    return [folder / f"step={step}.pt" for step in NUISANCE]


def scored(out, checkpoints, data=None):
    settings = {**QUICK, "questions": ["transfer", "leakage"], "checkpoint": checkpoints}
    return lamaudit.score(data or unmixed_world(), model=load, out=out, **settings)


@pytest.fixture(scope="module")
def results(tmp_path_factory, checkpoints):
    return scored(tmp_path_factory.mktemp("out"), checkpoints)


def with_many(results, count):
    """The same results, with copies of the last model under long names and with every fault."""
    last = results.comparison["models"][-1]
    rows, findings, models = list(results.rows), list(results.findings), []
    for step in range(300, 300 + count):
        name = f"a_long_name_of_a_run/epoch=12-step={step}-val_loss=0.0123.ckpt"
        was, variant = last["key"]["variant"], {"variant": f"checkpoint={name}"}
        rows += [row._replace(**variant) for row in results.rows if row.variant == was]
        own = (one for one in results.findings if one.key.get("variant") == was)
        findings += [replace(one, key=one.key | variant) for one in own]
        faults = ["code-collapse", "decoder-ignores-code", "zero-code"][step % 3 :]
        models += [
            last | {"name": name, "step": step, "key": last["key"] | variant, "warnings": faults}
        ]
    comparison = results.comparison | {"models": results.comparison["models"] + models}
    return replace(results, rows=rows, findings=findings, comparison=comparison)


def unfolded_words(page):
    body = re.sub(
        r"</summary>(?:(?!<details).)*?</details>",
        "</summary>",
        page.split("<body>")[1].split('class="folds"')[0],
        flags=re.S,
    )
    return unescape(re.sub(r"<[^>]*>", " ", body)).split()


@pytest.mark.parametrize("more", [0, 5, 47])
def test_the_terminal_and_the_page_stay_short_with_any_number_of_models(
    results, more, capsys, monkeypatch
):
    monkeypatch.setenv("COLUMNS", "80")
    many = replace(with_many(results, more), folder=Path("out"))
    print_summary(many)
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) <= 24 and max(map(len, lines)) <= 80
    (best,) = [line.split() for line in lines if line.startswith("step=200.pt")]
    own = value(results, "probe_few_labels", variant="checkpoint=step=200.pt")
    assert best[1:3] == ["best", f"{own:.2f}"]
    assert "Keep step=200.pt" in "".join(lines) and "step=200.pt is not collapsed" in "".join(lines)

    shown = sections(many)
    figures = [one for section in shown for one in section.exhibits if isinstance(one, Figure)]
    assert len(figures) == sum(
        isinstance(one, Figure) for each in sections(results) for one in each.exhibits
    )
    page = page_html(many, shown, dict.fromkeys((one.name for one in figures), b""))
    assert 200 < len(unfolded_words(page)) < 600  # Pictures and the folds' titles need the rest.
    assert all(one["name"] in page for one in many.comparison["models"])


def test_the_terminal_fits_a_screen_when_everything_is_wrong_at_once(results, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    many = with_many(results, 9)
    many.comparison["note"] = "A long caveat. " * 9
    many.failures = {f"cell {at}": f"It ran out of memory, at step {at}. " * 5 for at in range(9)}
    many.warnings = [Notice(code, "") for code in WARNINGS]
    assert print_summary(replace(many, folder=Path("out"))) == 1
    printed = capsys.readouterr().out
    assert len(printed.splitlines()) <= 24 and "INCOMPLETE: 9 cells" in printed


def test_the_bar_and_the_curve_show_the_table_s_numbers(results):
    table, curve = sections(results)[0].exhibits
    plain = value(results, "probe_few_labels", family="difference")
    assert (curve.panels[0].y_guides[0].value, table.rows[3][2]) == (plain, f"{plain:.2f}")
    data = unmixed_world()
    variances = (data.features[data.target] - data.features[data.source]).var(axis=0)
    action, nuisance = variances[:4].sum(), variances[4:].sum()
    true = [action / (action + weight**2 * nuisance) for weight in sorted(NUISANCE.values())]
    assert [bar["action"] for bar in table.bars[:3]] == pytest.approx(true, abs=0.1)
    assert all(min(bar.values()) >= 0 and sum(bar.values()) <= 1 for bar in table.bars if bar)


def test_a_column_of_zeros_is_left_out_or_explained(results):
    by_gain = results.comparison | {"by": "action_gain", "beside": "probe_few_labels"}
    zeros = [r._replace(value=0.0) if r.measure == "probe_few_labels" else r for r in results.rows]
    for rows, is_zero in ((results.rows, False), (zeros, True)):
        table, curve = sections(replace(results, rows=rows, comparison=by_gain))[0].exhibits
        assert (("Code alone", "32 labels") in table.columns) != is_zero
        assert len(curve.panels) == (1 if is_zero else 2)
        table, _ = sections(replace(results, rows=rows))[0].exhibits
        assert ("32 labels are too few" in table.caption) == is_zero


def test_the_pick_gives_its_lead_over_the_nearest_worse_model(results):
    best, second = (
        value(results, "probe_few_labels", variant=f"checkpoint=step={step}.pt")
        for step in (200, 100)
    )
    told = " ".join(Opening(results).pick[1])
    lead, low, high = re.search(r"leads step=100.pt by (\S+) .* (\S+) to (\S+)\)", told).groups()
    assert lead == f"{best - second:.3f}" and 0 < float(low) < float(lead) < float(high)


def test_the_diagnostics_say_which_checkpoint_they_are_about(results):
    (ranks,) = [e for one in sections(results) for e in one.exhibits if e.name == "collapse"]
    assert [row[0].split(", ")[-1] for row in ranks.rows] == ["step=200.pt"]


def test_names_that_are_shortened_stay_distinct():
    names = [f"{'run/' * 5}lr={rate}/{'checkpoints/' * 2}last.ckpt" for rate in "123"]
    table = Table(
        "t", "", "", ["Model", "a", "b" * 30], [[name, "1", "2"] for name in names], minor=[2]
    )
    lines = table_lines(table, 50)
    assert len(set(lines)) == 4 and max(map(len, lines)) <= 50


def test_a_notebook_gets_a_frame_a_short_repr_and_html_and_loading_writes_nothing(results):
    files = {path: path.stat().st_mtime_ns for path in results.folder.rglob("*")}
    loaded = lamaudit.load(results.folder)
    frame = loaded.table()
    assert list(frame.index) == ["step=200.pt", "step=100.pt", "step=0.pt"]
    assert list(frame.step) == [200, 100, 0]
    assert frame.action_gain.iloc[1] == value(
        results, "action_gain", variant="checkpoint=step=100.pt"
    )
    assert len(repr(loaded)) < 400 and "step=200.pt" in repr(loaded)
    assert "Keep step=200.pt" in loaded._repr_html_()
    assert files == {path: path.stat().st_mtime_ns for path in results.folder.rglob("*")}


def test_the_methods_name_the_checkpoint_by_its_step_and_no_file(results):
    paragraph = methods_paragraph(results)
    for words in ("checkpoint at step 200", "(4 numbers)", "8 frozen features", "small MLPs"):
        assert words in paragraph
    assert ".pt" not in paragraph and ".py" not in paragraph


def test_two_folders_are_ranked_as_one_command_ranks_their_models(results, checkpoints, tmp_path):
    scored(tmp_path / "a", checkpoints[:2])
    scored(tmp_path / "b", checkpoints[2:])
    both = merge({name: lamaudit.load(tmp_path / name) for name in "ab"}, "merged")
    both = publish(both, tmp_path / "both", page=False)
    for one, other in zip(both.comparison["models"], results.comparison["models"], strict=True):
        assert one | {"key": {}} == other | {"key": {}}
    assert both.table(baselines=True).equals(results.table(baselines=True))
    ours, theirs = (
        {f.question: f.estimate for f in one.findings if f.primary} for one in (both, results)
    )
    assert ours == theirs

    shutil.rmtree(tmp_path / "b/store")
    apart = merge({name: lamaudit.load(tmp_path / name) for name in "ab"}, "merged")
    assert "not ranked together, because the store/ of b is missing" in apart.subject
    assert apart.comparison["best"] == "step=100.pt"


def test_models_of_one_name_go_by_their_folders_and_other_splits_are_not_paired(
    results, tmp_path, capsys
):
    (other := tmp_path / "step=200.pt").write_text("1")
    both = merge({"a": scored(tmp_path / "a", [other]), "b": results}, "merged")
    assert list(both.table().index) == [
        "b/step=200.pt",
        "b/step=100.pt",
        "a/step=200.pt",
        "b/step=0.pt",
    ]
    assert both.table().action_gain["b/step=200.pt"] == results.table().action_gain["step=200.pt"]

    data = unmixed_world()
    data = replace(data, recording_split=data.recording_split[::-1])
    resplit = scored(tmp_path / "c", [other], data)
    apart = merge({"b": results, "c": resplit}, "merged")
    assert "not ranked together" in apart.subject and "splits" in apart.subject
    assert len(apart.comparison["models"]) == 3

    # The table is of the folder with a ranking, and the verdicts are of the first folder.
    models = {"zero": lambda a, b: 0 * a, "one": lambda a, b: 0 * a + 1}
    dead = lamaudit.score(
        unmixed_world(), model=models, out=tmp_path / "dead", questions="transfer", **QUICK
    )
    print_summary(merge({"c": resplit, "dead": dead}, "merged"))
    printed = " ".join(capsys.readouterr().out.split())
    assert "not collapsed" not in printed and "The verdicts are about" in printed

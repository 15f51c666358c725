"""The exhibits of a real run, against numbers worked out from results.csv alone."""

import csv
from dataclasses import replace

import numpy as np
import paper_claims
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from support.tiny_runs import paper_run, score_run

from lamaudit.cli.summary import print_summary
from lamaudit.core.formatting import MINUS, number, span
from lamaudit.core.index import Index
from lamaudit.core.results import Row
from lamaudit.report.audit.succession import STATISTICS
from lamaudit.report.exhibits import Strong, Table, column_titles
from lamaudit.report.merge import merge
from lamaudit.report.sections import sections

PAIRINGS = ("real", "destroyed")


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("lamaudit.api.publish.render", lambda *_: None)
        return paper_run(tmp_path_factory.mktemp("paper"))


@pytest.fixture(scope="module")
def values(results):
    """The values in results.csv under a key, by default those of the additive model."""
    with (results.folder / "results.csv").open(newline="") as stream:
        lines = list(csv.DictReader(stream))

    def under(measure, objective, trained_on="real", **key):
        plain = {"family": "additive", "triple_rule": "post", "variant": "", "horizon": ""}
        own = {"measure": measure, "objective": objective, "trained_on": trained_on}
        wanted = {**plain, "split": "test", "scored_on": trained_on or "real", **own, **key}
        found = [float(line["value"]) for line in lines if wanted.items() <= line.items()]
        assert found
        return np.array(found)

    return under


def exhibits(results):
    found = [exhibit for section in sections(results) for exhibit in section.exhibits]
    tables = {exhibit.name: exhibit for exhibit in found if isinstance(exhibit, Table)}
    return tables, {exhibit.name: exhibit for exhibit in found if not isinstance(exhibit, Table)}


def numbers(results, name, *labels):
    """The numeric cells of one row of a table."""
    (row,) = [row for row in exhibits(results)[0][name].rows if tuple(row[: len(labels)]) == labels]
    cells = [cell.replace(MINUS, "-").replace(",", "") for cell in row[len(labels) :]]
    cells = [cell.rstrip("%\N{MULTIPLICATION SIGN}") for cell in cells]
    return [float(cell) for cell in cells if cell[-1:].isdigit() and " " not in cell]


def shown(expected, decimals=None):
    return pytest.approx(expected, rel=6e-3, abs=decimals and 0.6 * 10**-decimals)


@pytest.mark.system
def test_the_figures_for_the_paper_s_claims_are_paired_by_seed(results, values):
    index = Index(results.rows, results.findings)
    figures = dict(paper_claims.errors(index, index.subjects("constraint")[0]))
    retrained = [values("additivity", "algebra", "destroyed", seed=seed).mean() for seed in "01"]
    logs = np.log(retrained / values("additivity", "algebra"))
    ends = np.exp(stats.ttest_1samp(logs, 0).confidence_interval()).tolist()
    assert figures["retrained over constrained"] == f"{number(np.exp(logs.mean()))} ({span(ends)})"


def test_a_ratio_for_the_paper_s_claims_needs_both_of_its_sides():
    errors = {"0": 2.0, "1": 8.0}
    assert paper_claims.geometric(errors).startswith(f"{number(4.0)} (")
    assert paper_claims.geometric(errors, {}) is None


@pytest.mark.system
def test_the_paper_preset_has_every_exhibit_of_the_paper(results):
    tables, figures = exhibits(results)
    assert set(tables) >= {
        *("table1_folds", "table2_pairings", "table3_decoders", "table5_action", "effects"),
        *("definitions", "ratio_factors", "swap_quality", "cross", "triple_rules", "horizons"),
        *("bounds", "decoder", "coordinates", "repair", "repair_pairings"),
        *("collapse", "code_levels", "selection", "action_dimensions"),
    }
    assert set(figures) >= {"fig1b_retraining", "fig2_geometry", "repair", "horizons"}
    assert [s.title for s in sections(results) if s.main] == [
        "The retraining control",
        "Each model",
    ]


@pytest.mark.parametrize("columns", ["60", "80"])
@pytest.mark.system
def test_the_paper_preset_ends_in_one_screen(results, columns, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", columns)
    print_summary(results)
    printed = capsys.readouterr().out
    assert len(printed.splitlines()) <= 24 and "certificate: " in printed


@pytest.mark.system
def test_figure_1b_draws_each_seed_relative_to_its_own_baseline(results, values):
    (panel,) = exhibits(results)[1]["fig1b_retraining"].panels
    real, destroyed = (dots for dots in panel.dots if dots.label.split(" (")[0] == "additive")
    baseline = values("additivity", "unconstrained")
    twins = [values("additivity", "algebra", "destroyed", seed=seed) for seed in "01"]
    assert real.values == pytest.approx(values("additivity", "algebra") / baseline, rel=1e-5)
    assert destroyed.values == pytest.approx(np.sqrt(np.prod(twins, axis=1)) / baseline, rel=1e-5)
    for dots in (real, destroyed):
        assert dots.centre == pytest.approx(np.sqrt(np.prod(dots.values)))
        assert dots.interval[0] < dots.centre < dots.interval[1]


@pytest.mark.parametrize("error", ["additivity", "reversibility"])
@pytest.mark.system
def test_tables_1_to_3(results, values, error):
    rand, rec, alg = (
        values(error, *arm).mean() for arm in (("untrained", ""), ("unconstrained",), ("algebra",))
    )
    first = numbers(results, "table1_folds", "additive", error)
    folds = values(error, "unconstrained") / values(error, "algebra")
    assert first[:5] == shown([rand, rec, alg, rand / alg, np.sqrt(folds.prod())])
    assert first[5] == shown(100 * (rec - alg) / (rand - alg), 1)
    for family, level in (("additive", ""), ("quantised", "hard")):
        four = [
            values(error, objective, on, family=family, level=level).mean()
            for objective in ("unconstrained", "algebra")
            for on in PAIRINGS
        ]
        assert numbers(results, "table2_pairings", family, error) == shown(four)
        assert numbers(results, "table3_decoders", error, family) == shown(
            [*four, four[0] / four[2]]
        )


@pytest.mark.system
def test_the_cross_and_the_other_triple_rule(results, values):
    cross = [
        values("additivity", "algebra", trained, scored_on=on).mean()
        for trained in PAIRINGS
        for on in PAIRINGS
    ]
    assert len({f"{value:.3g}" for value in cross}) == 4  # Or a swap of columns would pass.
    assert numbers(results, "cross", "additive", "constrained")[:4] == shown(cross)
    other = values("additivity", "algebra", "destroyed", triple_rule="pre").mean()
    assert numbers(results, "triple_rules", "additive, pre rule", "additivity")[3] == shown(other)


@pytest.mark.system
def test_the_factors_of_the_ratio_of_expectations(results, values):
    residual, energy = (
        values(measure, "unconstrained").mean() / values(measure, "algebra").mean()
        for measure in ("additivity_squared_residual", "code_energy")
    )
    assert numbers(results, "ratio_factors", "additive") == shown(
        [residual, 1 / energy, residual / energy]
    )


@pytest.mark.system
def test_the_repair_shows_all_twelve_points_against_their_cost(results, values):
    train, test = exhibits(results)[1]["repair"].panels
    key = {"variant": "weight=1,margin=0.3"}
    cost = values("reconstruction", "repair", **key).mean()
    cost /= values("reconstruction", "unconstrained").mean()
    for panel, split in ((train, "train"), (test, "test")):
        (sweep,) = [series for series in panel.series if series.label == "repair"]
        gap = values("separation", "repair", scored_on="", split=split, **key).mean()
        assert len(sweep.x) == 1 + 12
        assert pytest.approx((cost, gap)) in list(zip(sweep.x, sweep.y, strict=True))


@pytest.mark.system
def test_figure_2_is_relative_to_the_constrained_real_median(results, values):
    panel = exhibits(results)[1]["fig2_geometry"].panels[0]
    curve = next(series for series in panel.series if series.label == "unconstrained")
    binned = np.array([values("bend_error", "unconstrained", bin=at).mean() for at in "12345"])
    assert curve.y == pytest.approx(binned / values("additivity", "algebra").mean())


@pytest.mark.system
def test_table_5_marks_the_lowest_error_and_the_highest_score(results, values):
    table = exhibits(results)[0]["table5_action"]
    score = values("action_r2_code", "anchor", scored_on="").mean()
    assert numbers(results, "table5_action", "additive", "anchor")[2] == shown(score, 3)
    for title, best in (("additivity", min), ("code", max)):
        at = column_titles(table).index(title)
        cells = [row[at] for row in table.rows if row[0] == "additive"]
        bold = {cell for cell in cells if isinstance(cell, Strong)}
        assert bold == {best(cells, key=lambda cell: float(cell.replace(MINUS, "-")))}


def test_realisations_are_averaged_within_a_seed_first():
    cell = Row(objective="algebra", trained_on="destroyed", scored_on="destroyed", split="test")
    runs = [("0", "0", 1.0), ("0", "1", 1.0), ("0", "2", 1.0), ("1", "0", 3.0)]
    rows = [cell._replace(measure="m", seed=s, realisation=r, value=v) for s, r, v in runs]
    rows.append(rows[0]._replace(horizon="4", value=100.0))
    (arm,) = Index(rows).arms("algebra")
    assert arm.mean("m") == 2.0


@pytest.mark.system
def test_several_data_sets_get_a_row_each(results, values):
    doubled = replace(results, rows=[row._replace(value=2 * row.value) for row in results.rows])
    merged = merge({"a": results, "b": doubled}, "merged")
    one = values("additivity", "unconstrained").mean()
    assert numbers(merged, "table2_pairings", "random-walk (b), additive", "additivity")[
        0
    ] == shown(2 * one)
    assert numbers(merged, "table3_decoders", "additivity", "additive")[0] == shown(1.5 * one)


@settings(max_examples=15)
@given(
    st.randoms(use_true_random=False),
    st.sampled_from(["objective", "measure", "seed", "trained_on"]),
)
@pytest.mark.system
def test_missing_rows_leave_every_table_whole_and_named_once(results, random, column):
    kept = {
        name
        for name in sorted({getattr(row, column) for row in results.rows})
        if random.random() < 0.6
    }
    rows = [row for row in results.rows if getattr(row, column) in kept]
    for table in exhibits(replace(results, rows=rows))[0].values():
        assert {len(row) for row in table.rows} == {len(table.columns)}
        assert len({tuple(row[: table.labels]) for row in table.rows}) == len(table.rows)
        assert not any("nan" in cell.split() for row in table.rows for cell in row)


@pytest.mark.system
def test_a_scored_model_stands_beside_its_references(tmp_path, monkeypatch, results):
    monkeypatch.setattr("lamaudit.api.publish.render", lambda *_: None)
    scored = score_run(tmp_path)
    tables, figures = exhibits(scored)
    assert numbers(scored, "score", "additivity", "a constant code")[0] == 1
    assert numbers(scored, "score", "reversibility", "a constant code")[0] == 2
    assert numbers(scored, "score", "reversibility", "signs, hard")[0] == 0
    assert numbers(scored, "models", "feature difference")[1] == 1
    assert [row[1] for row in tables["code_levels"].rows] == ["as given (hard)", "as given (soft)"]
    assert not {"table1_folds", "table2_pairings", "effects"} & set(tables)
    assert set(figures) <= {"fig2_geometry"}
    (found,) = [found for found in scored.findings if found.question == "succession"]
    rate = tables["succession"].rows[0][2 + list(STATISTICS).index(found.details["statistic"])]
    assert rate.endswith("({:.1f} to {:.1f})".format(*100 * np.array(found.recording_interval)))
    references = [row for row in scored.rows if row.objective == "reference"]
    assert "score" not in exhibits(replace(results, rows=results.rows + references))[0]
    both = exhibits(merge({"run": results, "score": scored}, "merged"))[0]
    assert {"score", "table1_folds"} <= set(both)


@pytest.mark.system
def test_the_interval_shown_is_the_one_that_decided(results):
    stored = [replace(f, interval=(2.0, 8.0), seed_interval=(4.0, 5.0)) for f in results.findings]
    figure = exhibits(replace(results, findings=stored))[1]["fig1b_retraining"]
    assert figure.panels[0].dots[0].interval == (1 / 8, 1 / 2)
    assert "holds the variance of both" in figure.caption


@pytest.mark.system
def test_the_demo_adds_the_outcomes_and_the_exact_codes(results, values):
    code = Row("world", family="nuisance-difference", objective="reference", split="test")
    exact = [
        code._replace(measure="additivity", scored_on="real", value=1e-16),
        code._replace(measure="additivity", scored_on="destroyed", value=2e-16),
        code._replace(measure="action_r2_code", value=0.25),
    ]
    tables, figures = exhibits(replace(results, kind="demo", rows=results.rows + exact))
    assert tables["exact_codes"].rows == [["world", "a nuisance", "1.0e-16", "2.0e-16", "0.250"]]
    errors, rates = figures["outcomes"].panels
    found = next(found for found in results.findings if found.question == "succession")
    assert errors.dots[0].values == pytest.approx(values("additivity", "algebra"))
    assert rates.dots[0].centre - rates.dots[1].centre == pytest.approx(100 * found.estimate)


@pytest.mark.parametrize(
    ("question", "name"), [("succession", "succession"), ("action", "table5_action")]
)
@pytest.mark.system
def test_one_question_alone_keeps_its_exhibit_and_the_signs_of_collapse(results, question, name):
    findings = [found for found in results.findings if found.question == question]
    tables, figures = exhibits(replace(results, findings=findings))
    assert name in tables | figures and "collapse" in tables and "table1_folds" not in tables

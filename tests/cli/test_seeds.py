import itertools
import json
import subprocess
import sys

import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.power import TTestPower
from statsmodels.stats.weightstats import ttost_paired

from lamaudit.api.seeds import seeds
from lamaudit.cli.main import main

RNG = np.random.default_rng(0)
MEANS = {"a": 0.82, "b": 0.7, "c": 0.71, "d": 0.7}
SCORES = {arm: RNG.normal(mean, 0.03, (8, 2)).round(4) for arm, mean in MEANS.items()}
A, B, C, D = (scores.mean(axis=1) for scores in SCORES.values())
TABLE = "arm,seed,task,score\n" + "".join(
    f"{arm},{seed},t{task},{score}\n"
    for arm, scores in SCORES.items()
    for (seed, task), score in np.ndenumerate(scores)
)
SMALL = "arm,seed,score\na,1,3\na,2,5\nb,1,1\nb,2,2\n"


@pytest.fixture
def run(tmp_path, capsys):
    def run(text, words="--compare a b", status=0):
        (tmp_path / "scores.csv").write_text(text, encoding="utf-8")
        assert main(["seeds", str(tmp_path / "scores.csv"), "--json", *words.split()]) == status
        printed = capsys.readouterr()
        return printed.err if status else json.loads(printed.out)

    return run


def warned(found):
    return {warning["code"]: warning["message"] for warning in found["warnings"]}


def test_the_contract_matches_scipy_and_enumeration(run):
    found, oracle = run(TABLE), stats.ttest_rel(A, B)
    assert (found["n"], found["positive"], found["verdict"]) == (8, 8, "above")
    assert (found["mean"], found["sd"]) == pytest.approx((np.mean(A - B), np.std(A - B, ddof=1)))
    assert found["interval"] == pytest.approx(list(oracle.confidence_interval()))
    assert found["sign_flip_p"] == 2 / 2**8
    assert [subset["k"] for subset in found["subsets"]] == list(range(1, 9))
    for subset in found["subsets"]:
        means = [np.mean(chosen) for chosen in itertools.combinations(A - B, subset["k"])]
        assert (subset["min"], subset["max"]) == pytest.approx((min(means), max(means)))


def test_holm_over_contrasts_and_a_difference_of_gains(run):
    found = run(TABLE, "--compare b a --compare c d --gains a b c d")["contrasts"]
    values = [B - A, C - D, (A - B) - (C - D)]
    adjusted = multipletests([stats.ttest_1samp(v, 0).pvalue for v in values], method="holm")[1]
    assert [one["mean"] for one in found] == pytest.approx(np.mean(values, axis=1))
    assert [one["holm_p"] for one in found] == pytest.approx(adjusted)
    assert [one["verdict"] for one in found] == ["below", "unresolved", "above"]


@pytest.mark.parametrize(("margin", "verdict"), [(0.06, "level"), (0.002, "unresolved")])
def test_equivalence_matches_statsmodels(run, margin, verdict):
    found = run(TABLE, f"--compare c d --margin {margin}")
    assert found["equivalence"]["p"] == pytest.approx(ttost_paired(C, D, -margin, margin)[0])
    assert found["verdict"] == verdict


def test_the_budget_comes_from_the_effect_of_interest(run):
    budget, sd = run(TABLE, "--compare a b --smallest-effect 0.01")["budget"], np.std(A - B, ddof=1)
    high_sd = sd * np.sqrt(7 / stats.chi2.ppf(0.05, 7))
    for name, spread in (("seeds_needed", sd), ("seeds_needed_at_high_sd", high_sd)):
        assert budget[name] == np.ceil(TTestPower().solve_power(0.01 / spread, None, 0.05, 0.8))


def test_ratios(run):
    assert run(TABLE, "--compare a b --log")["ratio"] == pytest.approx(stats.gmean(A / B))


def test_a_hundred_seeds(run):
    rows = "".join(f"a,{seed},{np.sin(seed)}\nb,{seed},0\n" for seed in range(100))
    found = run("arm,seed,score\n" + rows)
    assert found["subsets"][49]["max"] == pytest.approx(np.sort(np.sin(range(100)))[50:].mean())


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Results\n\nARM;Seed;Score (%)\na;01;3,0%\na;2;5%\n;;\nb;1.0;1%\nb;2;2%\n", ""),
        ("seed,b,a\n1,1,3\n2,2,5\nMean,1.5,4\n", ""),
        (SMALL + "a,mean,4\nb,mean,1.5\nother,1,failed\nSource: our runs\n", ""),
        (SMALL.replace("a,1,3", "a,1,2\na,1,4"), "--average-repeats"),
        (
            SMALL.replace("arm,seed,score", "m,r,v"),
            "--arm-column m --seed-column r --score-column v",
        ),
        ("arm,seed,score,split\na,1,3,x\na,2,5,x\nb,1,1,x\nb,2,2,x\nb,2,9,y\n", "--where split=x"),
    ],
)
def test_layouts(run, text, words):
    assert run(text, f"--compare a b {words}")["differences"] == {"1": 2, "2": 3}


def test_arms_named_by_several_columns(run):
    text = "loss,data,seed,score\nx,real,1,5\nx,fake,1,3\n"
    found = run(text, "--arm-column loss data --compare x/real x/fake")
    assert (found["mean"], found["sd"], found["interval"]) == (2, None, None)
    assert found["verdict"] == "unresolved"


def test_unmatched_seeds_are_named(run):
    found = run(SMALL + "a,17,9\nb,23,9\n")
    assert (found["n"], found["mean"]) == (2, 2.5)
    assert "'a' has no seed 23; 'b' has no seed 17" in warned(found)["unmatched-seeds"]
    assert "pilot" in warned(found)


def test_a_misspelt_arm_is_pointed_out(run):
    assert "Arm 'A.' (line 6)" in warned(run(SMALL + "A.,3,1\n"))["similar-arms"]


def test_averages_that_are_equal_on_paper_tie(run):
    rows = "".join(f"a,{s},x,0.1\na,{s},y,0.2\nb,{s},x,0.3\nb,{s},y,0\n" for s in range(6))
    found = run("arm,seed,task,score\n" + rows)
    assert (found["positive"], found["interval"], found["verdict"]) == (0, [0, 0], "unresolved")
    assert "no-spread" in warned(found)


@pytest.mark.parametrize(
    ("text", "words", "message"),
    [
        (SMALL + "a,2,6\n", "--compare a b", "arm 'a' seed 2 (lines 3, 6)"),
        (SMALL + ",3,6\n", "--compare a b", "line 6: this row has a seed but no arm"),
        (SMALL + "a,3,n/a\n", "--compare a b", "line 6: 'n/a'"),
        (SMALL, "--compare a B", "Known: a, b"),
        (SMALL, "--compare a a", "zero whatever the scores"),
        (SMALL, "--compare a", "two arms"),
        (SMALL, "", "no contrast"),
        (SMALL, "--compare a b --log --margin 0.1", "ratios above 1"),
        (SMALL.replace("3", "0"), "--compare a b --log", "no logarithm"),
        (SMALL.replace("score", "acc"), "--compare a b", "--score-column"),
        ("arm,seed,score\na,1,1\nb,2,1\n", "--compare a b", "share no seed"),
        ("arm;seed;score\na;1;1,234\nb;1;1\n", "--compare a b", "--decimal"),
        (TABLE.replace("a,3,t1", "a,3,t9"), "--compare a b", "'a' has no task 't1' in seed 3"),
    ],
)
def test_bad_tables_exit_2_with_the_cause(run, text, words, message):
    assert message in run(text, words, status=2)


def test_the_report_keeps_names_as_text_and_replaces_nothing_else(tmp_path, capsys):
    table, out = tmp_path / "scores.csv", tmp_path / "out"
    table.write_text(TABLE.replace("\na,", "\n<b>$x_1,"))
    results = seeds(table, compare=("<b>$x_1", "b"), smallest_effect=0.01, out=out)
    assert results.findings[0].details["mean"] == pytest.approx(np.mean(A - B))
    page = (out / "report.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;$x_1" in page
    assert "<b>$x_1" not in page
    assert (out / "figures" / "seed_subsets.pdf").stat().st_size > 1000
    before = (out / "results.csv").read_bytes()
    words = ["--arm-column", "variant", "--score-column", "value", "--compare", "b", "<b>$x_1"]
    assert main(["seeds", str(out / "results.csv"), *words, "--out", str(out)]) == 2
    assert (out / "results.csv").read_bytes() == before
    assert main(["seeds", str(out / "results.csv"), *words]) == 0
    assert "b - <b>$x_1: below" in capsys.readouterr().out


def test_it_needs_no_torch(tmp_path):
    (tmp_path / "scores.csv").write_text(SMALL)
    script = (
        "import sys; from lamaudit.cli.main import main;"
        "assert main(['seeds', 'scores.csv', '--compare', 'a', 'b']) == 0;"
        "assert not {'torch', 'matplotlib', 'scipy.stats'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True, capture_output=True)

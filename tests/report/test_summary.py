from dataclasses import replace

import pytest
from markdown_it import MarkdownIt
from support.gallery import AWKWARD_NAMES, awkward_results, finding, small_results

from lamaudit.cli.summary import print_summary
from lamaudit.core.formatting import one_line
from lamaudit.core.notices import Notice
from lamaudit.report.opening import Opening
from lamaudit.report.summary import escape, summary_markdown


def summary(*findings):
    return summary_markdown(replace(small_results(), findings=list(findings)))


def line_with(text, words):
    (line,) = [line for line in text.splitlines() if words in line]
    return line


def test_each_question_has_its_result_and_the_untested_ones_share_a_line():
    note = "See `lamaudit plan`, with --seeds 6, on my_*data*."
    untested = [finding(name, "not-tested", note=note) for name in ("certificate", "action")]
    text = summary(finding(), *untested)
    result = line_with(text, "`lowers`. The constraint came out lowers.")
    assert "5 of 6 seeds point this way (exact p = 0.0625)" in result
    line = line_with(text, "Not tested")
    assert "real order of frames" in line and "action content" in line
    assert line.count(r"See `lamaudit plan`, with `--seeds` 6, on my\_\*data\*.") == 1
    assert "seeds point" not in summary(finding(seeds=1, positive=1))


def test_seeds_are_counted_in_the_direction_of_the_estimate():
    ratios = {"by_seed": dict(enumerate([0.2, 0.3, 0.4, 0.5, 1, 1.5]))}
    found = finding("certificate", "refuted", estimate=0.5, positive=1, details=ratios)
    assert "4 of 6 seeds point this way" in summary(found)


@pytest.mark.parametrize(
    ("verdict", "claim"),
    [
        ("refuted", "is not evidence of succession"),
        ("survives", "invites downstream validation"),
        ("unresolved", "do not settle whether a lower algebraic error needs"),
    ],
)
def test_the_claim_follows_the_verdict(verdict, claim):
    claims = summary(finding("certificate", verdict)).split("## What may be claimed")[1]
    assert claim in claims.split("##")[0]
    assert ("only as a pilot" in claims) == (verdict != "unresolved")


@pytest.mark.parametrize("doubt", ["degenerate", "identical-arms", "mismatched-cells"])
def test_a_degenerate_code_or_a_doubtful_arm_withholds_the_claim(doubt):
    results, claim = small_results(), "Quote the corrected fold"
    assert claim in summary_markdown(results)
    if doubt == "degenerate":
        results.findings = [finding(details={"degenerate": "every code is zero"})]
    else:
        results.warnings.append(Notice(doubt, "Details."))
    claims = summary_markdown(results).split("## What may be claimed")[1].split("##")[0]
    reason = {"degenerate": "is zero", "identical-arms": "identical", "mismatched-cells": "differ"}
    assert claim not in claims and reason[doubt] in claims


def test_disagreement_limits_the_claim():
    text = summary(finding(), finding(verdict="raises", dataset="surgery", primary=False))
    assert "`raises` for the model on surgery" in text
    assert "does not hold for every model" in text


@pytest.mark.parametrize("name", [*AWKWARD_NAMES, "# big", "- item", "12. item", "&amp; a_b_c"])
def test_names_stay_text_in_markdown(name):
    opening, inline, _ = MarkdownIt().parse(escape(name))
    assert opening.type == "paragraph_open"
    assert [(part.type, part.content) for part in inline.children] == [("text", one_line(name))]


def test_the_terminal_shows_verdicts_and_the_exit_status_shows_failures(tmp_path, capsys):
    (tmp_path / "report.html").touch()
    assert print_summary(replace(small_results(), folder=tmp_path)) == 0
    shown = capsys.readouterr().out
    assert "constraint: lowers" in shown and str(tmp_path / "report.html") in shown
    results = awkward_results()
    results.failures[AWKWARD_NAMES[-1]] = "out of memory"
    assert print_summary(results) == 1
    shown = capsys.readouterr().out
    assert "3 cells failed" in shown and "out of memory" in shown and "\x1b" not in shown
    assert "3 cells failed" in summary_markdown(results)


def test_warnings_come_gravest_first_and_one_with_an_unknown_code_is_still_told():
    results = small_results()
    results.warnings = [
        Notice("retired", "Something was odd."),
        Notice("dropped", "Details."),
        *[Notice("identical-arms", message) for message in ("One.", "Another.")],
    ]
    assert Opening(results).warnings == [
        "Training runs that should differ gave identical codes.",
        "Some transitions were left out.",
        "Something was odd.",
    ]


def test_the_next_step_does_not_ask_for_seeds_that_would_not_help():
    note = "More seeds or recordings would not help: mend the training first."
    results = replace(small_results(), findings=[finding(verdict="unresolved", note=note)])
    assert Opening(results).next_steps[0] == f"The constraint verdict is unresolved. {note}"

"""How well each measure predicted policy success, in the study that is shipped with lamaudit."""

from __future__ import annotations

import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from lamaudit.core.formatting import MISSING, span, two_decimals
from lamaudit.core.index import average
from lamaudit.report.audit.layout import AuditIndex, section, table
from lamaudit.report.exhibits import Section

FORMAT = 1
FIGURES_FILE = Path(__file__).with_name("predicting_success.json")
"""Written by ``benchmarks/predicting_success``."""


@cache
def _study() -> Mapping[str, Any]:
    study: Mapping[str, Any] = json.loads(FIGURES_FILE.read_text(encoding="utf-8"))
    return study


def in_brief(found: Mapping[str, Any]) -> str:
    """A measure's correlation in one setting, with its interval."""
    return f"{two_decimals(found['correlation'])} ({span(found['interval'], two_decimals)})"


def best_first(study: Mapping[str, Any]) -> list[str]:
    """The measures, by their mean correlation over the settings."""
    means = {
        measure: average(one["correlation"] for one in by_setting.values())
        for measure, by_setting in study["measures"].items()
    }
    return sorted(means, key=lambda measure: -means[measure])


def in_a_sentence(measure: str, called: str) -> str:
    """How well a measure did in each setting."""
    found = _study()["measures"].get(measure)
    if not found:
        return f"It is not known how well {called} predicts policy success."
    each = "; ".join(f"{in_brief(one)} in {setting}" for setting, one in found.items())
    return (
        f"In lamaudit's study of small models, made with simpler probes than today's, the rank "
        f"correlation of {called} with policy success was {each}."
    )


def predicting_section(index: AuditIndex) -> Section | None:
    """The study's result for each measure that the scored models have."""
    study = _study()
    had = {measure for subject in index.scored for measure in index.own(subject).rows}
    names = [setting["name"] for setting in study["settings"]]

    def cells(found: Mapping[str, Any] | None) -> list[str]:
        return [in_brief(found), f"{100 * found['success_lost']:.0f}"] if found else [MISSING] * 2

    rows = [
        [
            measure + ", lower" * (measure in study["lower_is_better"]),
            *(cell for name in names for cell in cells(study["measures"][measure].get(name))),
        ]
        for measure in best_first(study)
        if measure in had
    ]
    sizes = "; ".join(f"{one['models']} in {one['name']}" for one in study["settings"])
    return section(
        "How well each measure predicted success",
        "These figures come with lamaudit, and are not about your model. They were made with "
        "simpler probes than today's, and have not been measured again. Small pixel models were "
        f"scored, and a policy was cloned on each one's codes ({sizes}). The pixel world's number "
        "is the strength of its nuisance. Your data may rank the measures otherwise: `lamaudit "
        "policy` tests your own codes, and docs/predicting-success.md gives the study's limits.",
        table(
            "predicting_success",
            "Measures against policy success",
            "Spearman's correlation within a setting, with a 95% interval over training runs. "
            "Above 0, better values went with more success. Lost is the points of success by which "
            "the measure's favourite fell short of the best model.",
            ["Measure", *((name, part) for name in names for part in ("correlation", "lost"))],
            rows,
        ),
    )

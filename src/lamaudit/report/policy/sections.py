"""The sections of a policy study's report, as a function of stored results."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from lamaudit.core.results import Results
from lamaudit.policy.findings import SUCCESS
from lamaudit.report.exhibits import Exhibit, Section
from lamaudit.report.policy import figures, tables
from lamaudit.report.policy.summaries import Summaries


def _of_benchmark(results: Results, described: Mapping[str, Any]) -> Iterator[Section]:
    name = described["name"]
    found = Summaries((row for row in results.rows if row.dataset == name), described["tasks"])
    gains = [f for f in results.findings if f.key["dataset"] == name and f.estimate_name == SUCCESS]
    if found.arms_with("success"):
        text = (
            "Arms differ only in how the cameras' backbones start. Within a seed they share the "
            "other initial weights, the batches and the initial states."
        )
        shown: list[Exhibit] = [tables.success_table(found), figures.success_figure(found)]
        yield Section("Success", text, shown, main=True)
    if gains:
        text = (
            "If the constraint helped by capturing which frame follows which, its gain would be "
            "larger on real pairings than on destroyed ones."
        )
        yield Section("Gains", text, [tables.gains_table(gains), figures.gains_figure(gains)], True)
    if found.arms_with("additivity"):
        text = "Does a lower algebraic error go with more action content, or with more success?"
        shown = [tables.content_table(found), figures.content_figure(found)]
        yield Section("Certificate and content", text, shown, main=True)
    shown = [tables.transfer_table(described["transfers"])] if described["transfers"] else []
    shown += [figures.film_figure(described["film"])] if described["film"] else []
    if shown:
        yield Section("What ran", "The tensors that moved, and what a policy saw.", shown)


def sections(results: Results) -> list[Section]:
    """Each benchmark's sections; a merged report has several benchmarks."""
    if len(results.datasets) == 1:
        return list(_of_benchmark(results, results.datasets[0]))
    return [
        replace(
            section,
            title=f"{section.title}: {described['name']}",
            exhibits=[replace(one, name=f"{one.name}_{number}") for one in section.exhibits],
        )
        for number, described in enumerate(results.datasets, 1)
        for section in _of_benchmark(results, described)
    ]

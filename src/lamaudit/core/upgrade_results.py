"""Translates the ``report.json`` of releases 0.1.0 and 0.2.0 into today's fields."""

from __future__ import annotations

import re
from typing import Any

_TWO_INTERVALS = (
    "A verdict needed both a t interval over seeds and an interval over {} to agree. The first is "
    "shown, or with one seed the second."
)


def _add_interval(finding: dict[str, Any], kind: str) -> None:
    """Release 0.1.0 stored two intervals, over seeds and over recordings, and no joint one."""
    details = finding["details"]
    finding["interval"] = finding["seed_interval"] or finding["recording_interval"]
    if finding["seed_interval"] and kind != "seeds":
        sampled = "initial states" if "episode_interval" in details else "test recordings"
        details["interval_rule"] = _TWO_INTERVALS.format(sampled)
    for task in (details, details.get("direction", {})):
        for statistic in task.get("statistics", {}).values():
            statistic["interval"] = statistic["recording_interval"]


def _add_headline(finding: dict[str, Any]) -> None:
    """Both releases stored the summary alone. Their wording is final, so it can be split."""
    finding["headline"], *rest = re.split(r"(?<=[.?]) (?=[A-Z])", finding["summary"])
    beaten = [one for one in rest if one.startswith("The model does no better than")]
    if beaten and finding["verdict"] != "no":
        finding["details"]["caution"] = beaten[0]


def _rename_policy_fields(finding: dict[str, Any], seeds: int | None) -> None:
    """A policy's finding had its own names for its seeds' values and its second interval."""
    details = finding["details"]
    values = details.pop("values")
    # The list does not say which seeds it holds, unless it holds them all.
    prefix = "" if len(values) == seeds else "finished "
    details["by_seed"] = {f"{prefix}{place}": value for place, value in enumerate(values)}
    if "episode_interval" in details:
        finding["recording_interval"] = details.pop("episode_interval")
        details["resampled"] = "initial states"


def upgrade_report(report: dict[str, Any]) -> None:
    """Add, in place, what the findings of a parsed ``report.json`` lack."""
    for finding in report["findings"]:
        if "interval" not in finding:
            _add_interval(finding, report["kind"])
        if finding["question"].startswith("policy-") and "values" in finding["details"]:
            seeds = report["provenance"].get("settings", {}).get("seeds")
            _rename_policy_fields(finding, seeds)
        if "headline" not in finding:
            _add_headline(finding)

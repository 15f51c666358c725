"""Puts the results of several folders side by side. Nothing is pooled or recomputed."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from copy import deepcopy
from dataclasses import replace
from typing import Any

from lamaudit.core.notices import Notice
from lamaudit.core.results import Finding, Results, every_comparison, joined_comparisons


def _statements(part: Results) -> Iterator[tuple[str, object, str]]:
    """Everything that a part says: about which data set, under which key, and what."""
    for row in part.rows:
        yield row.dataset, row.key, repr((row.low, row.high, row.value))
    for found in part.findings:
        yield found.key.get("dataset", ""), _identity(found), repr(replace(found, primary=False))
    for described in part.datasets:
        yield described["name"], (described["name"], described.get("encoder")), repr(described)


def _identity(found: Finding) -> object:
    return found.question, found.subject, frozenset(found.key.items())


def _contested(parts: Mapping[str, Results]) -> set[str]:
    """The data sets about which two parts say different things under one key."""
    said: dict[object, str] = {}
    return {
        dataset
        for part in parts.values()
        for dataset, key, value in _statements(part)
        if said.setdefault(key, value) != value
    }


def _renamed(part: Results, label: str, contested: set[str]) -> Results:
    names = {dataset: f"{dataset} ({label})".strip() for dataset in contested}

    def finding(found: Finding) -> Finding:
        if (dataset := found.key.get("dataset", "")) not in names:
            return found
        key = {**found.key, "dataset": names[dataset]}
        return replace(found, key=key, subject=f"{found.subject} ({label})")

    comparison = deepcopy(part.comparison)
    for key in (each["key"] for one in every_comparison(comparison) for each in one["models"]):
        if key.get("dataset") in names:
            key["dataset"] = names[key["dataset"]]
    return replace(
        part,
        comparison=comparison,
        rows=[row._replace(dataset=names.get(row.dataset, row.dataset)) for row in part.rows],
        findings=[finding(found) for found in part.findings],
        datasets=[{**one, "name": names.get(one["name"], one["name"])} for one in part.datasets],
    )


def _joined_findings(findings: list[Finding]) -> list[Finding]:
    """Each finding once. Of the parts' primary ones, the first that was tested stays primary."""
    chosen = sorted((f for f in findings if f.primary), key=lambda f: f.verdict == "not-tested")
    first = {found.question: _identity(found) for found in reversed(chosen)}
    distinct = {_identity(found): found for found in findings}
    return [replace(f, primary=first.get(f.question) == key) for key, f in distinct.items()]


def _departures(parts: Mapping[str, Results]) -> dict[str, Any]:
    labels: dict[str, list[str]] = {}
    for label, part in parts.items():
        for sentence in part.provenance.get("departures", []):
            labels.setdefault(sentence, []).append(label)
    sentences = [
        sentence if len(where) == len(parts) else f"{', '.join(where)}: {sentence}"
        for sentence, where in labels.items()
    ]
    stated = all("departures" in part.provenance for part in parts.values())
    return {"departures": sentences} if sentences or stated else {}


def merge(parts: Mapping[str, Results], kind: str) -> Results:
    """One result from several, given by label.

    Where two parts give different values under one key, the data set's name gains the label in
    every part, so that no number is lost and none is averaged with another run's.
    """
    contested = _contested(parts)
    subjects = dict.fromkeys(part.subject for part in parts.values())
    merged = Results(kind, f"Merged from {', '.join(parts)}. {' '.join(subjects)}")
    parts = {label: _renamed(part, label, contested) for label, part in parts.items()}
    for label, part in parts.items():
        merged.rows += part.rows
        merged.findings += part.findings
        merged.datasets += [one for one in part.datasets if one not in merged.datasets]
        merged.warnings += [Notice(one.code, f"{label}: {one.message}") for one in part.warnings]
        merged.failures |= {f"{label}: {cell}": reason for cell, reason in part.failures.items()}
    merged.rows = list({row.key: row for row in merged.rows}.values())
    merged.findings = _joined_findings(merged.findings)
    merged.comparison = joined_comparisons(
        [
            {**one, "data": f"{one['data']} ({label})"}
            for label, part in parts.items()
            for one in every_comparison(part.comparison)
        ]
    )
    if contested:
        message = (
            f"The folders give different results for {', '.join(sorted(contested))}, so each "
            "folder's name follows the data set's. Their seeds are not pooled."
        )
        merged.warnings.append(Notice("renamed-on-merge", message))
    sources = [{"folder": label, "provenance": part.provenance} for label, part in parts.items()]
    merged.provenance = {**_departures(parts), "merged": sources}
    return merged

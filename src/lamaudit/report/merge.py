"""Joins the results of several folders. Trained models are ranked together; no seeds are pooled."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from copy import deepcopy
from dataclasses import replace
from typing import Any

from lamaudit.audit.joint_ranking import CONTEST, Joint, NotComparable, rank_together
from lamaudit.core.comparison import every_comparison, joined_comparisons
from lamaudit.core.index import Subject
from lamaudit.core.notices import Notice
from lamaudit.core.results import Finding, Results, Role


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


def _in_one_ranking(parts: Mapping[str, Results], joint: Joint) -> dict[str, Results]:
    """The parts under the ranking's names. The one with its first model comes first, as primary."""
    name = next(iter(parts.values())).datasets[0]["name"]
    leader = joint.comparison and Subject.at(joint.comparison["models"][0]["key"])

    def renamed(label: str, part: Results) -> Results:
        def key(family: str, objective: str) -> dict[str, Any]:
            names = joint.families[label] if Role.of(objective) is Role.GIVEN else {}
            return {"dataset": name, "family": names.get(family, family)}

        def finding(found: Finding) -> Finding:
            own = key(found.key.get("family", ""), found.key.get("objective", ""))
            subject = found.subject + f" ({label})" * bool(joint.families[label])
            found = replace(found, key=found.key | own, subject=subject)
            is_tested = leader and found.verdict != "not-tested"
            return replace(found, primary=Subject.of(found) == leader) if is_tested else found

        return replace(
            part,
            rows=[row._replace(**key(row.family, row.objective)) for row in part.rows],
            findings=list(map(finding, part.findings)),
            datasets=[{**one, "name": name} for one in part.datasets],
        )

    found = {label: renamed(label, part) for label, part in parts.items()}
    first, *rest = sorted(
        found, key=lambda at: all(Subject.of(r) != leader for r in found[at].rows)
    )
    return {first: found[first], **{label: replace(found[label], datasets=[]) for label in rest}}


def _side_by_side(parts: Mapping[str, Results], merged: Results) -> dict[str, Results]:
    """The parts under names that keep their numbers apart. ``merged`` gets their comparisons."""
    contested = _contested(parts)
    renamed = {label: _renamed(part, label, contested) for label, part in parts.items()}
    merged.comparison = joined_comparisons(
        [
            {**one, "data": f"{one['data']} ({label})"}
            for label, part in renamed.items()
            for one in every_comparison(part.comparison)
        ]
    )
    if contested:
        message = (
            f"The folders give different results for {', '.join(sorted(contested))}, so each "
            "folder's name follows the data set's. Their seeds are not pooled."
        )
        merged.warnings.append(Notice("renamed-on-merge", message))
    return renamed


def merge(parts: Mapping[str, Results], kind: str) -> Results:
    """One result from several, given by label.

    Trained models that were scored on the same pairs get one ranking. Otherwise, where two parts
    give different values under one key, the data set's name gains the label in every part, so that
    no number is lost and none is averaged with another run's.
    """
    told = " ".join(dict.fromkeys(part.subject for part in parts.values()))
    merged, joint = Results(kind, ""), None
    try:
        joint = rank_together(parts) if kind == "merged" else None
    except NotComparable as why:
        told = f"Their models are not ranked together, because {why}."
        merged.warnings.append(Notice("no-comparison", told))
    sources = [{"folder": label, "provenance": part.provenance} for label, part in parts.items()]
    merged.provenance = {**_departures(parts), "merged": sources}
    merged.subject = (
        f"Merged from {', '.join(parts)}. {'They share one ranking.' if joint else told}"
    )
    parts = {
        label: replace(
            part, datasets=[{k: one[k] for k in one if k != CONTEST} for one in part.datasets]
        )
        for label, part in parts.items()
    }
    if joint:
        parts, merged.comparison = _in_one_ranking(parts, joint), joint.comparison
    else:
        parts = _side_by_side(parts, merged)
    notices = []
    for label, part in parts.items():
        merged.rows += part.rows
        merged.findings += part.findings
        merged.datasets += [one for one in part.datasets if one not in merged.datasets]
        notices += [Notice(one.code, f"{label}: {one.message}") for one in part.warnings]
        merged.failures |= {f"{label}: {cell}": reason for cell, reason in part.failures.items()}
    merged.rows = list({row.key: row for row in merged.rows}.values())
    merged.findings = _joined_findings(merged.findings)
    merged.warnings[:0] = notices
    return merged

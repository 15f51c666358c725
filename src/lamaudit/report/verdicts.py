"""Arranges the findings for readers: each question's primary verdict, and the others beside it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from lamaudit.core.formatting import counted, number, span
from lamaudit.core.results import Finding
from lamaudit.questions import QUESTIONS

_ASKED = {
    "policy-codes": "Does cloning the model's codes beat cloning the few labels alone?",
    "policy-codes-against-labels": "How does cloning the codes compare with having every label?",
    "policy-models": "Do another model's codes give a better policy than the first one's?",
    "policy-labels": "Do more labels help, so that codes have something to add?",
    "policy-constraint": "Does the constraint change the policy's success?",
    "policy-gain-from-pairing": "Does the constraint's gain depend on the real pairing?",
    "policy-pairing": "Does pretraining on real pairings change success?",
    "policy-repair": "Does the repair add to the constraint?",
    "policy-anchoring": "Does anchoring on action labels change success?",
    "policy-pretraining": "Does pretraining change success, against a random start?",
    "policy-images": "Do the images help the policy?",
    "policy-decodability": "What does the constraint do to decodable action content?",
}
_CODE = re.compile(r"(`lamaudit [\w .=-]+`|(?<![^\s(])--[a-z][a-z-]*\b)")


@dataclass(frozen=True)
class Answer:
    """One question: its primary finding, and the same question asked of other subjects."""

    primary: Finding
    others: list[Finding]

    @property
    def asked(self) -> str:
        name = self.primary.question
        return QUESTIONS[name].asks if name in QUESTIONS else _ASKED.get(name, "")

    @property
    def topic(self) -> str:
        name = self.primary.question
        return QUESTIONS[name].topic if name in QUESTIONS else name

    @property
    def under_main_measure(self) -> Answer:
        """The same, without the findings under other definitions of the measure."""
        measure = self.primary.key.get("measure")
        return Answer(self.primary, [f for f in self.others if f.key.get("measure") == measure])

    @property
    def dissent(self) -> dict[str, str]:
        """For each verdict other than the primary one, the subjects that have it, in brief."""
        subjects: dict[str, list[str]] = {}
        measure = self.primary.key.get("measure")
        for other in sorted(self.others, key=lambda found: found.key.get("measure") != measure):
            if other.verdict != self.primary.verdict:
                subjects.setdefault(other.verdict, []).append(other.subject)
        return {
            verdict: first + (f" and {counted(len(rest), 'other')}" if rest else "")
            for verdict, (first, *rest) in subjects.items()
        }


def answers(findings: Sequence[Finding]) -> list[Answer]:
    """One answer a question, the audit's own questions first."""
    by_question: dict[str, list[Finding]] = {question: [] for question in QUESTIONS}
    for finding in findings:
        by_question.setdefault(finding.question, []).append(finding)
    ranked = (sorted(group, key=lambda found: not found.primary) for group in by_question.values())
    return [Answer(group[0], group[1:]) for group in ranked if group]


def is_fault(question: str, verdict: str) -> bool:
    """Whether a ``yes`` or a ``no`` speaks against the model.

    The other answer is not marked as good news: a copy of the target passes two of the questions.
    """
    return question in QUESTIONS and verdict == (
        "yes" if QUESTIONS[question].yes_is_a_fault else "no"
    )


def prose_and_code(text: str) -> list[tuple[str, bool]]:
    """A message in pieces, each with whether it is a flag or a command in backticks."""
    pieces = _CODE.split(text)
    return [
        (piece.strip("`"), True) if at % 2 else (piece, False) for at, piece in enumerate(pieces)
    ]


def interval_rule(findings: Iterable[Finding], usual: str) -> str:
    """How the verdicts follow from the intervals: ``usual``, unless a finding says otherwise."""
    return next(filter(None, (found.details.get("interval_rule") for found in findings)), usual)


def is_ratio(finding: Finding) -> bool:
    """Whether its estimate is a ratio, and not a difference."""
    return finding.question in QUESTIONS and QUESTIONS[finding.question].is_ratio


def sign_count(finding: Finding) -> tuple[str, str]:
    """How many seeds point the way of the estimate, such as ``6 of 6``, and the exact p-value."""
    null, agreeing = int(is_ratio(finding)), finding.positive or 0
    if (finding.estimate or 0) < null:
        told = finding.details
        values = (told.get("by_seed") or told.get("differences", {})).values()
        agreeing = sum(value < null for value in values) if values else finding.seeds - agreeing
    exact = "" if finding.sign_p is None else f" (exact p = {number(finding.sign_p)})"
    return f"{agreeing} of {finding.seeds}", exact


def evidence(finding: Finding) -> list[tuple[str, str]]:
    """The finding's numbers, each with its name; none if there is only the bare estimate."""
    facts = []
    if finding.estimate is not None:
        facts.append((finding.estimate_name or "estimate", number(finding.estimate)))
    parts = {
        "over seeds": finding.seed_interval,
        f"over {finding.details.get('resampled', 'recordings')}": finding.recording_interval,
    }
    known = {over: ends for over, ends in parts.items() if ends}
    if finding.interval and len(known) != 1:
        facts.append(("interval", span(finding.interval)))
        known = {f"{over} alone": ends for over, ends in known.items()}
    facts += [(f"interval {over}", span(ends)) for over, ends in known.items()]
    if finding.positive is not None and finding.seeds > 1:
        count, exact = sign_count(finding)
        facts.append((f"seeds that point this way{exact}", count))
    return facts if len(facts) > 1 else []

"""What the page, the terminal and ``summary.md`` open with: the answers, and what to do next."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from lamaudit.core.formatting import counted
from lamaudit.core.results import Finding, Results
from lamaudit.questions import QUESTIONS
from lamaudit.questions.thresholds import NO_BETTER
from lamaudit.report.methods import data_in_words, listed
from lamaudit.report.verdicts import Answer, answers

VOIDING = ("identical-arms", "mismatched-cells", "near-copies-across-splits")
"""The warnings under which nothing may be claimed."""

# The gravest come first. A warning that is not here is told by its own first sentence.
_WARNINGS = {
    "results-changed": "results.csv was changed after the verdicts were made",
    "identical-arms": "training runs that should differ gave identical codes",
    "mismatched-cells": "the compared runs differ in more than they should",
    "near-copies-across-splits": "copies of one episode lie in different splits",
    "zero-code": "a model's codes are mostly zero",
    "constant-code": "a model's code is constant or nearly so",
    "code-collapse": "a model's code has collapsed to very few directions",
    "state-collapse": "a model's state has collapsed to very few directions",
    "primary-changed": "a degenerate model was passed over for these answers",
    "training-overlap-unknown": "the model may have been trained on the test recordings",
    "existing-runs": "some runs were not trained from this plan",
    "identical-seeds": "different seeds gave identical codes",
    "seeds-extended": "seeds were added after the first results",
    "seeds-reduced": "seeds were removed after the first results",
    "checkpoint-selection": "checkpoints were chosen on the evaluation's own episodes",
    "pilot": "there are fewer than six seeds, so this is a pilot",
    "few-test-recordings": "there are under five test recordings",
    "missing-pairs": "some measures were skipped, since the codes lack their pairs",
    "low-code-usage": "under half of a codebook is in use",
    "few-large-directions": "a few directions hold most of a code's variance",
    "code-offset": "a code is mostly a constant offset",
    "tiny-normalisers": "tiny codes make the mean errors unreliable",
    "probe-reads-pose": "the source frame alone tells more of the action than the change does",
    "distance-cue": "wrongly paired frames can be told from real ones by the size of the step",
    "real-edges": "the wrongly paired frames keep some true neighbours",
    "several-checkpoints": "each checkpoint has verdicts of its own",
    "several-settings": "each setting of the sweep has verdicts of its own",
    "uneven-context": "the context frames are not one gap apart",
    "wide-code": "a code is so wide that the probes read a projection of it",
    "near-copies": "some recordings are near-copies of others",
    "pixel-space": "changes are measured on 16 x 16 pixels, since no --encoder was given",
    "dropped": "some transitions were left out",
}
_ABOUT_RETRAINING = ("distance-cue", "real-edges")
_STATES = {
    "fixed": "It reads fixed principal components of the features.",
    "learned": "It learns its own embedding of the features.",
}
_WARNINGS_SHOWN = 4
_STEPS_SHOWN = 3


def sentences(text: str) -> list[str]:
    """The sentences of a text."""
    return re.split(r"(?<=[.?]) (?=[A-Z])", text)


def warning_in_words(code: str, message: str) -> str:
    """A warning in a few words, with no full stop."""
    return _WARNINGS.get(code) or sentences(message)[0].rstrip(".")


@dataclass(frozen=True)
class Opening:
    """The few lines from which a reader learns what was found."""

    results: Results

    @cached_property
    def every_answer(self) -> list[Answer]:
        return answers(self.results.findings)

    @cached_property
    def answered(self) -> list[Answer]:
        """The questions that were tested."""
        return [one for one in self.every_answer if one.primary.verdict != "not-tested"]

    @cached_property
    def untested(self) -> list[Answer]:
        return [one for one in self.every_answer if one not in self.answered]

    @property
    def untested_line(self) -> str:
        """One line for all the questions that were not tested; empty if there are none."""
        names = (one.primary.question for one in self.untested)
        topics = [QUESTIONS[name].topic if name in QUESTIONS else name for name in names]
        return f"Not tested: {'; '.join(topics)}." if topics else ""

    def short_name(self, subject: str) -> str:
        """A subject's name, without its data where the report has only one data set."""
        names = {(one["name"], one.get("encoder")) for one in self.results.datasets}
        if len(names) != 1:
            return subject
        return subject.replace(f", on {' with '.join(filter(None, names.pop()))}", "")

    @property
    def about(self) -> str:
        """Whose verdicts these are, and on what data; empty for the other experiments."""
        found = [one.primary for one in self.answered if one.primary.question in QUESTIONS]
        data = [one for one in self.results.datasets if "splits" in one]
        if not found or not data:
            return ""
        seeds = max(one.seeds for one in found) if self.results.kind != "score" else 0
        trained = f", trained with {counted(seeds, 'seed')}" if seeds else ""
        named = (one for one in data if one["name"] == found[0].key.get("dataset"))
        own = next(named, data[0])
        where = "" if len(data) > 1 else f" of {data_in_words(own)}"
        tested = counted(own["splits"]["test"]["recordings"], "held-out recording")
        told = [
            f"The answers are about {self.short_name(found[0].subject)}{trained}, and come from "
            f"{tested}{where}.",
            _STATES.get(found[0].key.get("state", "")),
            "A code is the latent action of a source frame and a target frame.",
        ]
        if elsewhere := [one for one in found if one.key.get("dataset") != own["name"]]:
            told[:2] = [
                f"The first {len(found) - len(elsewhere)} answers are about {found[0].subject}"
                f"{trained}, and the others about {elsewhere[0].subject}."
            ]
        if any(one.question == "constraint" for one in found):
            told.append("The algebraic loss asks the codes of two steps to add up to that of both.")
        return " ".join(filter(None, told))

    @property
    def together(self) -> str:
        """How to read two answers that seem to conflict; empty unless both were given."""
        verdicts = {one.primary.question: one.primary.verdict for one in self.answered}
        if (verdicts.get("certificate"), verdicts.get("succession")) != ("refuted", "learned"):
            return ""
        return (
            "Refuted and learned do not conflict. The model did learn which frame follows which, "
            "but it takes the direct test to show that: its lower error does not."
        )

    def headline(self, finding: Finding) -> str:
        """A finding's answer in one sentence, with what makes it doubtful."""
        doubt = " A code here is degenerate, so do not rely on this."
        first, *rest = sentences(finding.summary)
        # A user must hear at once that a plain difference of features would do as well.
        beaten = [one for one in rest if one.startswith(NO_BETTER) and finding.verdict != "no"]
        return " ".join([first, *beaten]) + doubt * ("degenerate" in finding.details)

    def dissent(self, answer: Answer) -> dict[str, str]:
        """For each other verdict under the same measure, the subjects that have it."""
        measure = answer.primary.key.get("measure")
        alike = [one for one in answer.others if one.key.get("measure") == measure]
        found = Answer(answer.primary, alike).dissent
        return {verdict: self.short_name(subjects) for verdict, subjects in found.items()}

    @cached_property
    def warnings(self) -> list[str]:
        """Each kind of warning in a few words, the gravest first."""
        first: dict[str, str] = {}
        for notice in self.results.warnings:
            first.setdefault(notice.code, notice.message)
        if self.results.kind == "score":  # Nothing was retrained, so these qualify no answer.
            first = {code: text for code, text in first.items() if code not in _ABOUT_RETRAINING}
        known = list(_WARNINGS)
        codes = sorted(first, key=lambda c: known.index(c) if c in known else len(known))
        told = [warning_in_words(code, first[code]) for code in codes]
        is_sound = not any("degenerate" in one.primary.details for one in self.answered)
        if self.results.comparison and self.answered and is_sound:
            # Only the warnings of a degenerate code begin so, and the best model has none.
            return [re.sub("^a model's", "another model's", one) for one in told]
        return told

    @property
    def warnings_line(self) -> str:
        """The gravest warnings in one sentence; empty if there are none."""
        shown, rest = self.warnings[:_WARNINGS_SHOWN], len(self.warnings[_WARNINGS_SHOWN:])
        more = f"; and {rest} more" if rest else ""
        return f"{'; '.join(shown)}{more}." if shown else ""

    def _steps(self) -> Iterator[str]:
        results, codes = self.results, {notice.code for notice in self.results.warnings}
        primaries = [one.primary for one in self.answered]
        if results.failures:
            yield "Mend the failed runs and repeat the command; finished runs are kept."
        if voiding := [_WARNINGS[code] for code in VOIDING if code in codes]:
            yield f"Quote nothing yet, because {listed(voiding)}."
        if any("degenerate" in found.details for found in primaries):
            yield "Find out why the code is degenerate before you quote a verdict."
        if "training-overlap-unknown" in codes:
            yield "Say which recordings the model never saw, with --test-recordings or --held-out."
        notes = " ".join(found.note for found in primaries if found.verdict == "unresolved")
        more = [
            what for what in ("seeds", "recordings", "episodes") if f"more {what}" in notes.lower()
        ]
        if more:
            yield f"To settle what is unresolved, use more {listed(more)}."
        elif "pilot" in codes:
            yield "Repeat this with six seeds or more before you publish it."
        if results.kind == "score":
            yield (
                "To test whether training taught it which frame follows which, retrain it with "
                "`lamaudit run --recipe` or `lamaudit plan`."
            )
        if results.kind == "demo":
            yield "Try a checkpoint of your own with `lamaudit score`."
        elif any(found.key.get("state") for found in primaries if found.question in QUESTIONS):
            yield "To audit a model of your own, use `lamaudit score` or `lamaudit run --recipe`."
        elif results.kind not in ("policy", "seeds"):
            yield "Test the codes in a policy: no verdict here shows that one would succeed."
        yield "For a paper, take the claims from summary.md and the method from methods.tex."

    @property
    def next_steps(self) -> list[str]:
        """What to do next, the most pressing first."""
        return list(self._steps())[:_STEPS_SHOWN]

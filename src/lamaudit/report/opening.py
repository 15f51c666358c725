"""What the page, the terminal and ``summary.md`` open with: the answers, and what to do next."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from lamaudit.audit.decoder_faults import IGNORES_CODE, WORSE_THAN_SOURCE
from lamaudit.core.formatting import counted
from lamaudit.core.notices import WARNINGS, Severity, WarningKind, kind_of
from lamaudit.core.results import Finding, Results
from lamaudit.questions import QUESTIONS
from lamaudit.report.methods import listed
from lamaudit.report.verdicts import Answer, answers

_STATES = {
    "fixed": "It reads fixed principal components of the features.",
    "learned": "It learns its own embedding of the features.",
}
_WARNINGS_SHOWN = 4
_STEPS_SHOWN = 3
_OF_THE_DECODER = [WARNINGS[WORSE_THAN_SOURCE], WARNINGS[IGNORES_CODE]]


def headline(finding: Finding) -> str:
    """A finding's answer in one sentence, followed by what makes it doubtful."""
    told = [finding.headline or finding.summary, finding.details.get("caution")]
    if "degenerate" in finding.details:
        told.append("A code here is degenerate, so do not rely on this.")
    return " ".join(filter(None, told))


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

    def dissent(self, answer: Answer) -> dict[str, str]:
        """The other verdicts to show beside an answer. Ranked models have their table for that."""
        return {} if self.results.comparison else answer.under_main_measure.dissent

    @property
    def alerts(self) -> list[str]:
        """The first warning of each fault of a decoder, in full. A ranking's table has them."""
        first = {kind_of(notice): notice.message for notice in reversed(self.results.warnings)}
        found = [first[kind] for kind in _OF_THE_DECODER if kind in first]
        return [] if self.results.comparison else found

    @property
    def untested_line(self) -> str:
        """One line for all the questions that were not tested; empty if there are none."""
        topics = "; ".join(one.topic for one in self.untested)
        return topics and f"Not tested: {topics}."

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
        tested = counted(own["splits"]["test"]["recordings"], "held-out recording")
        told = [
            f"The answers are about {found[0].subject}{trained}, and come from {tested}.",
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

    @cached_property
    def _kinds(self) -> list[WarningKind]:
        """Each kind of warning that the results have, the gravest first."""
        places = {code: place for place, code in enumerate(WARNINGS)}
        ordered = sorted(self.results.warnings, key=lambda one: places.get(one.code, len(places)))
        return list(dict.fromkeys(map(kind_of, ordered)))

    @property
    def invalidating(self) -> str:
        """Why no verdict may be quoted; empty if they may."""
        return listed([title for severity, title in self._kinds if severity is Severity.INVALID])

    @cached_property
    def _told(self) -> dict[WarningKind, str]:
        is_sound = not any("degenerate" in one.primary.details for one in self.answered)
        which = "another" if self.results.comparison and self.answered and is_sound else "some"

        def told(kind: WarningKind) -> str:
            if kind.severity is Severity.DEGENERATE:
                return f"{kind.title} in {which} model"
            of_several = bool(self.results.comparison) and kind in _OF_THE_DECODER
            return kind.title + " in some model" * of_several

        left_out = Severity.RETRAINING if self.results.kind == "score" else None
        return {kind: told(kind) for kind in self._kinds if kind.severity is not left_out}

    @property
    def warnings(self) -> list[str]:
        """Each kind of warning in a few words, the gravest first."""
        return list(self._told.values())

    @property
    def warnings_line(self) -> str:
        """The gravest warnings in one sentence, but those of a decoder, which stand higher up."""
        others = [text for kind, text in self._told.items() if kind not in _OF_THE_DECODER]
        shown, rest = others[:_WARNINGS_SHOWN], len(others[_WARNINGS_SHOWN:])
        more = f"; and {rest} more" if rest else ""
        return f"{'; '.join(shown)}{more}." if shown else ""

    def _steps(self) -> Iterator[str]:
        results, codes = self.results, {notice.code for notice in self.results.warnings}
        primaries = [one.primary for one in self.answered]
        if results.failures:
            yield "Mend the failed runs and repeat the command; finished runs are kept."
        if self.invalidating:
            yield f"Quote nothing yet, because {self.invalidating}."
        if any("degenerate" in found.details for found in primaries):
            yield "Find out why the code is degenerate before you quote a verdict."
        if self.alerts:
            yield "Check the decoder, and the scale of the frames that the wrapper gives it."
        if "training-overlap-unknown" in codes:
            yield "Say which recordings the model never saw, with --test-recordings or --held-out."
        if found := next((one for one in primaries if one.verdict == "unresolved"), None):
            yield f"The {found.question} verdict is unresolved. {found.note}"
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

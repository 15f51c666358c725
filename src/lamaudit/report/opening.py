"""What the page, the terminal and ``summary.md`` open with: the answers, and what to do next."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from lamaudit.audit.decoder_faults import IGNORES_CODE, WORSE_THAN_SOURCE
from lamaudit.core.formatting import counted, number, two_decimals
from lamaudit.core.index import Subject
from lamaudit.core.notices import WARNINGS, Severity, WarningKind, kind_of
from lamaudit.core.results import Finding, Results
from lamaudit.questions import QUESTIONS
from lamaudit.questions.degeneracy import COLLAPSED_RANK
from lamaudit.report.audit.comparison import choice, condition, courses, faults, named
from lamaudit.report.audit.layout import AuditIndex
from lamaudit.report.audit.models import Lineup, lineups
from lamaudit.report.methods import listed
from lamaudit.report.sections import experiment
from lamaudit.report.verdicts import Answer, answers

_STEPS_SHOWN = 2
_OF_THE_DECODER = {WARNINGS[WORSE_THAN_SOURCE], WARNINGS[IGNORES_CODE]}
_OF_THE_ERRORS = {WARNINGS["code-offset"], WARNINGS["tiny-normalisers"]}
"""These limit only the algebraic errors, which are folded away for a model that came trained."""
_IF_NONE_IS_BEST = {
    "constant": "Check that --gap and the wrapper's pixels are those of training, or train longer.",
    "no-measure": "Add one of the things that would decide, and score again.",
    "few-recordings": "Score on more recordings.",
}


def sentence(clause: str) -> str:
    """A clause with a capital and a full stop."""
    first, space, rest = clause.partition(" ")
    # A flag, or the name of a file, keeps its spelling.
    clause = (first.capitalize() if first.isalpha() and first.islower() else first) + space + rest
    return clause if clause.endswith((".", "?")) else f"{clause}."


def headline(finding: Finding) -> str:
    """A finding's answer in one sentence, followed by what makes it doubtful."""
    told = [finding.headline or finding.summary, finding.details.get("caution")]
    if "degenerate" in finding.details:
        told.append("Do not rely on this.")
    return " ".join(filter(None, told))


@dataclass(frozen=True)
class Opening:
    """The few lines from which a reader learns what was found."""

    results: Results

    @cached_property
    def index(self) -> AuditIndex:
        return AuditIndex(self.results)

    @cached_property
    def lineups(self) -> list[Lineup]:
        return lineups(self.index) if experiment(self.results.kind) == "audit" else []

    @property
    def lineup(self) -> Lineup | None:
        """The models of the main table."""
        return next(iter(self.lineups), None)

    @property
    def came_trained(self) -> bool:
        """Whether those were scored as they are."""
        return bool(self.lineup and self.index.scored)

    @cached_property
    def every_answer(self) -> list[Answer]:
        return answers(self.results.findings)

    @cached_property
    def answered(self) -> list[Answer]:
        """The questions that were tested."""
        return [one for one in self.every_answer if one.primary.verdict != "not-tested"]

    @cached_property
    def untested(self) -> list[Answer]:
        return [one for one in self.every_answer if one.primary.verdict == "not-tested"]

    def dissent(self, answer: Answer) -> dict[str, str]:
        """The other verdicts to show beside an answer, where no table of models has them."""
        return {} if self.lineup else answer.under_main_measure.dissent

    @property
    def _better_baseline(self) -> tuple[str, float, float] | None:
        """The plain difference's name and score, and the best model's score, if that is lower."""
        if not (lineup := self.lineup) or not (comparison := lineup.comparison):
            return None
        if not (lineup.baselines and comparison["best"] and comparison["higher_is_better"]):
            return None
        plain, best = lineup.baselines[0], lineup.models[0]
        theirs, own = (round(one.value(comparison["by"]), 2) for one in (plain, best))
        return (plain.name, theirs, own) if theirs > own else None

    @property
    def pick(self) -> tuple[str, list[str]] | None:
        """As ``choice`` gives it, if the models are ranked."""
        if not (lineup := self.lineup) or not (comparison := lineup.comparison):
            return None
        code = f"The code of {comparison['best']}" if self._better_baseline else "Its code"
        verdict, why = choice(comparison, lineup.target, code)
        if self._better_baseline:
            verdict += f", though a plain {self._better_baseline[0]} does better"
        where = f"On {comparison['data']}, {verdict[0].lower()}{verdict[1:]}"
        return where if self.lineups[1:] else verdict, why

    @property
    def whose(self) -> str:
        """The model that the answers are about."""
        found = [one.primary for one in self.answered if one.primary.question in QUESTIONS]
        names = {line.subject: line.name for lineup in self.lineups for line in lineup.models}
        short = names if self.came_trained else {}
        return listed([*dict.fromkeys(short.get(Subject.of(one), one.subject) for one in found)])

    @property
    def about(self) -> str:
        """What was scored or trained, and on which data; empty for the other experiments."""
        if not (lineup := self.lineup) or not self.results.datasets:
            return ""
        name = lineup.models[0].arm.model.dataset
        data = next(
            (d for d in self.results.datasets if d["name"] == name), self.results.datasets[0]
        )
        used = data.get("recordings_used", {}).get("test", {})
        count = used.get("probes" if self.came_trained else "triples")
        tested = counted(count or data["splits"]["test"]["recordings"], "test recording")
        if self.came_trained:
            return f"{counted(len(lineup.models), 'model')} on {data['name']}, with {tested}."
        seeds = counted(max(found.seeds for found in self.results.findings), "seed")
        return self.whose and f"The answers are about {self.whose}, from {seeds} and {tested}."

    @property
    def together(self) -> str:
        """How to read two answers that seem to conflict; empty unless both were given."""
        verdicts = self.results.verdicts
        if (verdicts.get("certificate"), verdicts.get("succession")) != ("refuted", "learned"):
            return ""
        return (
            "Refuted and learned do not conflict. The model did learn which frame follows which, "
            "but it takes the direct test to show that: its lower error does not."
        )

    @cached_property
    def kinds(self) -> list[WarningKind]:
        """Each kind of warning that bears on these results, the gravest first."""
        places = {code: place for place, code in enumerate(WARNINGS)}
        ordered = sorted(self.results.warnings, key=lambda one: places.get(one.code, len(places)))
        kinds = list(dict.fromkeys(map(kind_of, ordered)))
        if not self.came_trained:
            return kinds
        return [
            k for k in kinds if k.severity is not Severity.RETRAINING and k not in _OF_THE_ERRORS
        ]

    @property
    def invalidating(self) -> str:
        """Why no verdict may be quoted; empty if they may."""
        return listed([title for severity, title in self.kinds if severity is Severity.INVALID])

    @property
    def _faults(self) -> list[WarningKind]:
        """The warnings that are about a model."""
        return [k for k in self.kinds if k.severity is Severity.DEGENERATE or k in _OF_THE_DECODER]

    @property
    def _is_degenerate(self) -> bool:
        """Whether the code that the answers are about is, or may be."""
        if any("degenerate" in one.primary.details for one in self.answered):
            return True
        is_named = any("degenerate" in one.details for one in self.results.findings)
        return not is_named and any(one.severity is Severity.DEGENERATE for one in self.kinds)

    @property
    def elsewhere(self) -> str:
        """Whom the answers are about, if not the table's first model: one at another gap, say."""
        about = {Subject.of(one.primary): one.primary.subject for one in self.answered}
        if not about or not self.lineup or self.lineup.models[0].subject in about:
            return ""
        return f"The verdicts are about {listed([*dict.fromkeys(about.values())])}."

    @property
    def health(self) -> str:
        """That the first model's code has not collapsed, or that the data cannot tell."""
        if not self.lineup or self._is_degenerate or self.elsewhere:
            return ""
        line = self.lineup.models[0]
        rank, width = line.value("code_effective_rank"), line.value("code_width")
        if math.isnan(rank):
            return ""
        whose = f"The code of {line.name}" if self.lineup.comparison else "The code"
        ranks = f"(effective rank {number(rank)} of {width:.0f})"
        if not any("low_rank" in one.primary.details for one in self.every_answer):
            return f"{whose} is not collapsed {ranks}."
        told = f"{whose} has few directions {ranks}: without actions, collapse cannot be told from"
        return f"{told} a small action." if rank < COLLAPSED_RANK else ""

    def _faults_by_model(self, lineup: Lineup) -> Iterator[str]:
        """A sentence for each set of models that share faults, those with the leader first."""
        having: dict[str, list[str]] = {}
        for line in lineup.models:
            for fault in faults(line.entry) if line.entry else ():
                having.setdefault(fault, []).append(line.name)
        shared: dict[tuple[str, ...], list[str]] = {}
        for fault, names in having.items():
            shared.setdefault(tuple(names), []).append(fault)
        for of, clauses in shared.items():
            whom = "every model" if len(of) == len(lineup.models) else named(of)
            if of[0] == lineup.models[0].name and whom[0].isdigit() and of[0] not in whom:
                whom += f", among them {of[0]}"
            yield f"In {whom}, {listed(clauses)}."

    @cached_property
    def problems(self) -> list[str]:
        """What is wrong with the models, in a sentence each."""
        lineup, found = self.lineup, list[str]()
        if lineup and lineup.comparison:
            if self._better_baseline:
                name, theirs, own = self._better_baseline
                found.append(
                    f"The {name}, with no training, beats the pick on the "
                    f"{lineup.comparison['title'].lower()}: {two_decimals(theirs)} against "
                    f"{two_decimals(own)}."
                )
            found += self._faults_by_model(lineup)
        elif self.came_trained and self.results.verdicts.get("leakage") == "yes":
            found.append(f"The code of {self.whose} leaks the scene.")
        where = (
            "" if self.came_trained and lineup and len(lineup.models) == 1 else "In some model, "
        )
        rest = [one.title for one in self._faults if one.title not in " ".join(found)]
        return found + [sentence(where + listed(rest))] * bool(rest)

    @property
    def warnings(self) -> list[str]:
        """Each of the other kinds of warning in a sentence, the gravest first."""
        return [sentence(one.title) for one in self.kinds if one not in self._faults]

    def _steps_after_ranking(self, lineup: Lineup) -> Iterator[str]:
        if (comparison := lineup.comparison) and comparison["best"] is None:
            yield from filter(None, [_IF_NONE_IS_BEST.get(comparison["why_none"] or "")])
        # Without actions, longer training may only follow a distractor better.
        elif comparison and not (comparison["tied"] or condition(comparison)):
            last = [course[max(course)].name for course in courses(lineup).values()]
            if comparison["best"] in last:
                yield "The last checkpoint is the best, so train longer and score again."

    def _steps(self) -> Iterator[str]:
        results, codes = self.results, {notice.code for notice in self.results.warnings}
        primaries = [one.primary for one in self.answered]
        if results.failures:
            yield "Mend the failed runs and repeat the command; finished runs are kept."
        if self.invalidating:
            yield f"Quote nothing yet, because {self.invalidating}."
        if results.kind == "demo":
            yield "Try a checkpoint of your own with `lamaudit score`."
            return
        if self._is_degenerate:
            yield "Find out why the code is degenerate before you quote a verdict."
        leader = self.lineup.models[0].entry if self.lineup else None
        if {WORSE_THAN_SOURCE, IGNORES_CODE} & set(leader["warnings"] if leader else codes):
            yield "Check the decoder, and the scale of the frames that the wrapper gives it."
        if "training-overlap-unknown" in codes:
            yield "Say which recordings the model never saw, with --test-recordings or --held-out."
        yield from self._steps_after_ranking(self.lineup) if self.lineup else ()
        if self.came_trained and results.verdicts.get("leakage") == "yes":
            yield "To keep the scene out of the code, try a narrower or a quantised one."
        still_open = (one for one in primaries if one.verdict == "unresolved" and one.note)
        if found := next(still_open, None):
            yield f"The {found.question} verdict is unresolved. {found.note}"
        elif "pilot" in codes:
            yield "Repeat this with six seeds or more before you publish it."
        if self.came_trained:
            yield "Test it against distractors with `lamaudit bench`."
        elif any(found.key.get("state") for found in primaries if found.question in QUESTIONS):
            yield "To audit a model of your own, use `lamaudit score` or `lamaudit run --recipe`."
        elif self.lineup:
            yield "Test the codes in a policy: no verdict here shows that one would succeed."
        yield "For a paper, take the claims from summary.md and the method from methods.tex."

    @property
    def next_steps(self) -> list[str]:
        """What to do next, the most pressing first."""
        return list(self._steps())[:_STEPS_SHOWN]

"""``summary.md``: the result in a page, for a reply to reviewers."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from lamaudit.core.formatting import counted, one_line
from lamaudit.core.results import Results
from lamaudit.questions import QUESTIONS
from lamaudit.report.methods import methods_paragraph
from lamaudit.report.opening import Opening
from lamaudit.report.verdicts import Answer, prose_and_code, sign_count

_MARKUP = re.compile(r"[\\`*\[\]<>|~$#]|&(?=#?\w+;)|(?<![^\W_])_|_(?![^\W_])|^[-+]")
_COUNTED_BY_SEED = ("constraint", "certificate", "succession", "action")
_QUOTED = r"\\\g<0>"


def escape(text: str) -> str:
    """Plain text as one line of Markdown."""
    escaped = _MARKUP.sub(_QUOTED, one_line(text))
    return re.sub(r"^(\d+)([.)] )", r"\1\\\2", escaped)


def _message(text: str) -> str:
    pieces = prose_and_code(one_line(text))
    return "".join(f"`{piece}`" if code else _MARKUP.sub(_QUOTED, piece) for piece, code in pieces)


def _result(answer: Answer, dissent: Mapping[str, str]) -> list[str]:
    found = answer.primary
    told = [f"`{found.verdict}`.", escape(found.summary), _message(found.note)]
    if found.positive is not None and found.seeds > 1 and found.question in _COUNTED_BY_SEED:
        count, exact = sign_count(found)
        told.append(f"{count} seeds point this way{exact}.")
    for verdict, subjects in dissent.items():
        told.append(f"But the verdict is `{verdict}` for {escape(subjects)}.")
    return [f"**{escape(answer.asked or found.question)}** {' '.join(filter(None, told))}", ""]


def _untested(opening: Opening) -> list[str]:
    """The questions that were not tested, a line for each reason."""
    topics: dict[str, list[str]] = {}
    for answer in opening.untested:
        topics.setdefault(answer.primary.note, []).append(answer.topic)
    return [f"- Not tested: {'; '.join(names)}. {_message(why)}" for why, names in topics.items()]


def _claims(opening: Opening) -> list[str]:
    if opening.invalidating:
        return [f"- Nothing yet, because {opening.invalidating}. The report has the details."]
    lines, still_open = [], []
    for answer in (one for one in opening.answered if one.primary.question in QUESTIONS):
        found, question = answer.primary, QUESTIONS[answer.primary.question]
        doubt = question.needs_a_code and found.details.get("low_rank")
        if fault := found.details.get("degenerate") or doubt:
            lines.append(f"- Nothing on {question.topic}. {escape(fault)}")
        elif found.verdict in question.claims:
            scope = " This does not hold for every model." if answer.dissent else ""
            lines.append(f"- {question.claims[found.verdict]}{scope}")
        else:
            still_open.append(f"- These results do not settle {question.topic}.")
    if lines and any(notice.code == "pilot" for notice in opening.results.warnings):
        lines.append("- All of this holds only as a pilot, since there are few seeds.")
    return lines + still_open


def _section(title: str, lines: Sequence[str]) -> list[str]:
    return [f"## {title}", "", *lines, *[""] * (lines[-1] != "")] if lines else []


def summary_markdown(results: Results) -> str:
    """What was found, what may be claimed, the warnings, the method and its departures."""
    opening = Opening(results)
    lines = ["# Summary", "", escape(f"{results.subject} {opening.about}"), ""]
    if results.failures:
        failed = counted(len(results.failures), "cell")
        lines += [f"**Incomplete: {failed} failed or missing.** The report lists them.", ""]
    if pick := opening.pick:
        lines += _section("Which model to pick", [escape(" ".join([f"{pick[0]}.", *pick[1]]))])
    lines += _section("What is wrong", [f"- {escape(one)}" for one in opening.problems])
    # Where models are ranked, the answers are about the first, and its table has the others.
    found = [line for a in opening.answered for line in _result(a, {} if pick else a.dissent)]
    found = [f"These answers are about {escape(opening.whose)}.", ""] * bool(pick and found) + found
    together = [opening.together, ""] if opening.together else []
    lines += _section("What was found", found + together + _untested(opening))
    lines += _section("What may be claimed", _claims(opening))
    warnings = [f"- {_message(text)}" for text in opening.warnings]
    lines += _section("Warnings", warnings)
    lines += _section("Method", [escape(methods_paragraph(results))])
    departures = [f"- {escape(one)}" for one in results.provenance.get("departures", [])]
    lines += _section("Departures from the paper's protocol", departures)
    return "\n".join(lines)

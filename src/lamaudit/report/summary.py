"""``summary.md``: the result in a page, for a reply to reviewers."""

from __future__ import annotations

import re

from lamaudit.core.formatting import counted, one_line
from lamaudit.core.results import Results
from lamaudit.questions import QUESTIONS
from lamaudit.report.verdicts import Answer, answers, prose_and_code, sign_count

_VOIDING = {"identical-arms", "mismatched-cells"}
_MARKUP = re.compile(r"[\\`*\[\]<>|~$#]|&(?=#?\w+;)|(?<![^\W_])_|_(?![^\W_])|^[-+]")
_QUOTED = r"\\\g<0>"


def escape(text: str) -> str:
    """Plain text as one line of Markdown."""
    escaped = _MARKUP.sub(_QUOTED, one_line(text))
    return re.sub(r"^(\d+)([.)] )", r"\1\\\2", escaped)


def _message(text: str) -> str:
    pieces = prose_and_code(one_line(text))
    return "".join(f"`{piece}`" if code else _MARKUP.sub(_QUOTED, piece) for piece, code in pieces)


def _result(answer: Answer | None, untested: str = "Not run.") -> str:
    if answer is None:
        return untested
    found = answer.primary
    told = " ".join(filter(None, (escape(found.summary), _message(found.note))))
    if found.verdict == "not-tested":
        return f"{untested} {_message(found.note) if found.estimate is None else told}"
    text = f"`{found.verdict}`. {told}"
    for verdict, subjects in answer.dissent.items():
        text += f" But `{verdict}` for {escape(subjects)}."
    return text


def _seed_check(found: list[Answer]) -> str:
    lines = []
    for one in (answer.primary for answer in found):
        if one.positive is not None and one.seeds > 1:
            side, seeds = sign_count(one)
            budget = ", unresolved at this budget" if one.verdict == "unresolved" else ""
            lines.append(f"\n   - {escape(one.question)}: {side} in {seeds}{budget}")
    if not lines:
        return "Not run: it needs several seeds."
    return "The p-values are exact, from flipping signs." + "".join(lines)


def _claim(answer: Answer) -> str:
    found = answer.primary
    if fault := found.details.get("degenerate"):
        return (
            f"On {found.question}, only that the verdict is `{found.verdict}` for a degenerate "
            f"code. {escape(fault)}"
        )
    scope = " Not for every subject: see above." if answer.dissent else ""
    return QUESTIONS[found.question].claims[found.verdict] + scope


def _claims(found: list[Answer], warnings: set[str]) -> list[str]:
    if voiding := sorted(warnings & _VOIDING):
        return [
            f"- Nothing yet: the arms may not be what they are named ({', '.join(voiding)}). "
            "Settle that first; the report has the details."
        ]
    lines, still_open = [], []
    for answer in found:
        question, verdict = answer.primary.question, answer.primary.verdict
        if question in QUESTIONS and verdict in QUESTIONS[question].claims:
            lines.append(f"- {_claim(answer)}")
        else:
            still_open.append(f"{escape(question)} (`{verdict}`)")
    if "pilot" in warnings and lines:
        lines.append("- All of this only as a pilot, with few seeds.")
    if still_open:
        lines.append(f"- Nothing, either way, on: {', '.join(still_open)}.")
    return lines


def _audit(found: list[Answer], warnings: set[str]) -> list[str]:
    by_question = {answer.primary.question: answer for answer in found}
    subjects = dict.fromkeys(escape(answer.primary.subject) for answer in found)
    return [
        f"The primary verdicts are about: {'; '.join(subjects)}.",
        "",
        "## The three recommended checks",
        "",
        "1. **Corrected fold, against a trained counterpart.** "
        + _result(by_question.get("constraint")),
        "2. **Retraining on destroyed pairings.** " + _result(by_question.get("certificate")),
        "3. **Per-seed sign counts.** " + _seed_check(found),
        "",
        "## Further tests",
        "",
        *(
            f"- **{question.asks}** {_result(by_question.get(name), 'Not tested.')}"
            for name, question in QUESTIONS.items()
            if name not in ("constraint", "certificate")
        ),
        "",
        "## What may be claimed",
        "",
        *_claims(found, warnings),
    ]


def summary_markdown(results: Results) -> str:
    """The checks and their results, what may be claimed, departures and warnings."""
    found = answers(results.findings)
    lines = ["# Summary", "", escape(results.subject), ""]
    if results.failures:
        failed = counted(len(results.failures), "cell")
        lines += [f"**Incomplete: {failed} failed or missing.** The report lists them.", ""]
    if any(answer.primary.question in QUESTIONS for answer in found):
        lines += _audit(found, {notice.code for notice in results.warnings})
    else:
        lines += ["## Results", ""]
        lines += [f"- **{escape(a.primary.question)}.** {_result(a)}" for a in found]
    if "departures" in results.provenance:
        departures = results.provenance["departures"] or ["None."]
        lines += ["", "## Departures from the paper's protocol", ""]
        lines += [f"- {escape(sentence)}" for sentence in departures]
    if codes := dict.fromkeys(notice.code for notice in results.warnings):
        lines += ["", "## Warnings", "", f"The report explains: {escape(', '.join(codes))}."]
    return "\n".join(lines) + "\n"

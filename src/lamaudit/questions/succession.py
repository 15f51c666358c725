"""The ``succession`` finding: did the code learn which frame follows which?"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lamaudit.core.formatting import counted, percent, span
from lamaudit.core.index import Subject
from lamaudit.core.results import Finding, Role, Scores
from lamaudit.measures.references import CONSTANT
from lamaudit.measures.settings import SuccessionSettings
from lamaudit.measures.succession.comparisons import FEWEST_A_SIDE, win_rate
from lamaudit.measures.succession.win_rates import (
    ADJACENCY,
    COVERAGE,
    DIRECTION,
    LEAST_COVERAGE,
    PROBE_WIDTH,
    PROBES,
    STATISTICS,
    SUCCESSION,
)
from lamaudit.models.objectives import UNCONSTRAINED
from lamaudit.questions.question import (
    ON_WRONG_PAIRS,
    UNTRAINED,
    Evidence,
    Question,
    seed_caveat,
    worded,
)
from lamaudit.questions.succession_gains import (
    CHANCE,
    EQUIVALENCE_CONFIDENCE,
    Gain,
    gains,
    mean_counts,
    reversed_statistics,
    statistics_of,
    verdict,
)
from lamaudit.questions.succession_wording import WORDS, answer_in_words, why_unresolved

FEATURES = "input features"
_NOT_ACTION = "Learned succession is not action content: a drifting background earns it too."
_NO_TWIN = (
    f"There is no second model {ON_WRONG_PAIRS}, so nothing is claimed as learned: an untrained "
    "code can beat chance too. Audit the training itself with --recipe, or with plan."
)


def _rates(cells: Sequence[Scores], task: str) -> dict[str, float]:
    names = statistics_of(cells, task) if cells else ()
    return {name: win_rate(mean_counts(cells, f"{task}_{name}")) for name in names}


def _task_details(
    found: Mapping[str, Gain], references: Mapping[str, Sequence[Scores]], task: str, twins: bool
) -> dict[str, Any]:
    statistics = {
        name: {
            "rate": gain.rate,
            "twin_rate": gain.rate - gain.gain if twins else None,
            "gain": gain.gain,
            "by_seed": gain.effect.values.tolist(),
            "confidence": gain.confidence,
            "interval": gain.effect.interval(gain.confidence),
            "seed_interval": gain.effect.seed_interval(gain.confidence),
            "recording_interval": gain.effect.sampling_interval(gain.confidence),
            "joint_interval": gain.effect.interval(EQUIVALENCE_CONFIDENCE),
            "gain_over_untrained": gain.over_untrained and gain.over_untrained.mean,
            "interval_over_untrained": gain.over_untrained
            and gain.over_untrained.interval(gain.confidence),
            "above_chance": gain.is_above_chance,
        }
        for name, gain in found.items()
    }
    levels = {name: _rates(cells, task) for name, cells in references.items()}
    return {"statistics": statistics, "references": {n: r for n, r in levels.items() if r}}


def _why_untested(real: Sequence[Scores], settings: SuccessionSettings) -> str:
    if not real or COVERAGE not in real[0].items:
        return "No model trained on real pairings was scored."
    tested, matched, nearer, farther = (int(count) for count in real[0].items[COVERAGE])
    if matched >= LEAST_COVERAGE * tested and min(nearer, farther) >= FEWEST_A_SIDE:
        return "The training recordings offer too few impostors, or some code is not finite."
    return (
        f"Of {counted(tested, 'test transition')}, {matched:,} have an impostor within "
        f"{settings.succession_tolerance:.0%} of the true step's size: {nearer:,} a nearer one and "
        f"{farther:,} a farther one. The test needs {LEAST_COVERAGE:.0%} of them, and "
        f"{FEWEST_A_SIDE} of each kind. More recordings, or a longer --gap, would give it more."
    )


def _best_probe(found: Mapping[str, Gain]) -> str:
    """Against chance only the probes count: the error's normaliser leaks the distance a to c."""
    return max(PROBES, key=lambda name: (found[name].is_above_chance, found[name].rate))


def _cue(found: Mapping[str, Gain], features: Sequence[Scores], margin: float) -> str:
    """Tells apart a cue that the data lacks, one that the model missed, and one that comes free."""
    carried = found[_best_probe(found)]
    if carried.is_above_chance and carried.rate > CHANCE + margin:
        return (
            f"The codes do carry a cue: a probe wins {percent(carried.rate)} on them, and "
            f"{percent(carried.rate - carried.gain)} on those of the model {ON_WRONG_PAIRS}."
        )
    on_features = gains(features[:1], (), ADJACENCY)
    if not on_features:
        return ""
    held = on_features[_best_probe(on_features)]
    if held.is_above_chance and held.rate > CHANCE + margin:
        return (
            "The data holds a cue that the codes do not show: on the input features a probe wins "
            f"{percent(held.rate)}."
        )
    return f"The probes find no clear cue in the input features ({percent(held.rate)})."


def _levels(details: Mapping[str, Any]) -> str:
    best = [f"{name} {percent(max(r.values()))}" for name, r in details["references"].items()]
    return f" For scale, the best rates are: {', '.join(best)}." if best else ""


def _direction(found: Mapping[str, Gain], twins: bool, margin: float) -> tuple[str, str]:
    """The verdict on forward against reversed pairs, and its sentence."""
    if not found:
        return "not-tested", ""
    if not twins:
        best = percent(max(gain.rate for gain in found.values()))
        return "not-tested", f" Forward is told from reversed {best} of the time at best."
    outcome, name = verdict(found, margin)
    rate, twin = percent(found[name].rate), percent(found[name].rate - found[name].gain)
    return outcome, (
        f" Telling forward from reversed: {outcome} ({WORDS[name]}, {rate} against {twin} after "
        "training on wrong pairs)."
    )


def _adjacency(
    blank: Finding, found: Mapping[str, Gain], features: Sequence[Scores], margin: float
) -> Finding:
    outcome, name = verdict(found, margin)
    gain = found[name]
    confidence = EQUIVALENCE_CONFIDENCE if outcome == "not-learned" else gain.confidence
    notes = [_NOT_ACTION if outcome == "learned" else _cue(found, features, margin)]
    if outcome == "unresolved":
        notes.insert(0, why_unresolved(found, name, margin))
    return replace(
        blank,
        verdict=outcome,
        **worded(*answer_in_words(outcome, found, name, margin)),
        note=" ".join(filter(None, [*notes, seed_caveat(gain.effect.n)])),
        estimate_name=f"gain in win rate, {WORDS[name]} ({100 * confidence:.3g}% intervals)",
        details={
            **blank.details,
            "statistic": name,
            "confidence": confidence,
            "reversed": reversed_statistics(found),
        },
        **gain.effect.finding_fields(confidence),
    )


def _carried(blank: Finding, found: Mapping[str, Gain]) -> Finding:
    name = _best_probe(found)
    gain = found[name]
    interval = gain.over_chance.interval(gain.confidence)
    ends = None if interval is None else tuple(np.clip(np.add(interval, CHANCE), 0, 1).tolist())
    standing = "above chance" if gain.is_above_chance else "not clearly above chance"
    return replace(
        blank,
        **worded(
            f"From these codes the {WORDS[name]} picks the true next frame over an equally "
            f"distant wrong one {percent(gain.rate)} of the time ({span(ends, percent)}), which is "
            f"{standing}."
        ),
        note=_NO_TWIN,
        estimate=gain.rate,
        estimate_name=f"win rate, {WORDS[name]} ({100 * gain.confidence:.3g}% interval)",
        interval=ends,
        recording_interval=ends,
        details={**blank.details, "statistic": name, "confidence": gain.confidence},
    )


def succession_finding(
    real: Sequence[Scores],
    twins: Sequence[Sequence[Scores]],
    references: Mapping[str, Sequence[Scores]],
    *,
    key: dict[str, str],
    subject: str,
    settings: SuccessionSettings | None = None,
    statistics: Sequence[str] = STATISTICS,
) -> Finding:
    """The verdict on one model, from the scores of one ``Succession`` measure.

    Args:
        real: The cell trained on real pairings, for each seed.
        twins: For the same seeds, the cells trained on destroyed pairings, one a realisation.
            Empty for a model that was only scored: its verdict is ``not-tested``, and the finding
            says what its codes carry.
        references: Levels to show beside the model, by name. Under ``FEATURES`` goes the result of
            ``Succession.on_features``. Under ``untrained`` goes the untrained cell of each seed,
            without which nothing is called ``learned``.
        statistics: Those to look at first. If they show no gain, every statistic is asked, since
            ``not-learned`` says that none does.
    """
    settings = settings or SuccessionSettings()
    margin, paired = settings.succession_margin, bool(twins)
    untrained = references.get(Role.UNTRAINED.value, ()) if paired else ()

    def deciding(task: str) -> dict[str, Gain]:
        found = gains(real, twins, task, untrained, statistics)
        is_level = paired and found and verdict(found, margin)[0] == "not-learned"
        return gains(real, twins, task, untrained) if is_level else found

    found, by_direction = deciding(ADJACENCY), deciding(DIRECTION)
    direction, on_direction = _direction(by_direction, paired, margin)
    tested, matched = real[0].items.get(COVERAGE, (0, 0))[:2] if real else (0, 0)
    details = {
        "margin": margin,
        "coverage": float(matched / tested) if tested else None,
        **_task_details(found, references, ADJACENCY, paired),
        "direction": {
            "verdict": direction,
            **_task_details(by_direction, references, DIRECTION, paired),
        },
    }
    finding = Finding(
        "succession", "not-tested", key, subject, "", seeds=len(real), details=details
    )
    if not found:
        wording = worded("The succession test could not be made.", on_direction.strip())
        return replace(finding, **wording, note=_why_untested(real, settings))
    if paired:
        finding = _adjacency(finding, found, references.get(FEATURES, ()), margin)
    else:
        finding = _carried(finding, found)
    share = f" {percent(details['coverage'])} of test transitions have such a wrong frame."
    return replace(finding, summary=finding.summary + _levels(details) + on_direction + share)


def _unresolved_if_too_wide(finding: Finding, width: float) -> Finding:
    """Withdraws ``not-learned`` from a code that is wider than what the probes read."""
    if width <= PROBE_WIDTH or finding.verdict != "not-learned":
        return finding
    return replace(
        finding,
        verdict="unresolved",
        **worded(
            "It is open whether the code learned which frame follows which, because the probes "
            f"read only the {PROBE_WIDTH} widest of its {width:,.0f} directions.",
            f"In those: {finding.summary}",
        ),
        note="More seeds or recordings would not help: a quieter direction may hold a cue. "
        + seed_caveat(finding.seeds or 0),
    )


def _answer(subject: Subject, evidence: Evidence) -> Iterator[Finding]:
    index = evidence.index
    real, twin = index.own(subject).cells, index.own(subject, "destroyed").cells
    references = {FEATURES: [evidence.features.scores] if evidence.features else []}
    if subject.role is Role.GIVEN:
        seeds, twins = list(real), []
        by_hand = (cell for cell in evidence.hand_built if cell.key.family != CONSTANT)
        references |= {cell.key.family: [cell.scores] for cell in by_hand}
    else:
        untrained = index.untrained(subject).cells
        seeds = [seed for seed in real if seed in twin]
        seeds = [seed for seed in seeds if seed in untrained] or seeds
        twins = [[cell.scores for cell in twin[seed]] for seed in seeds]
        before = [untrained[seed][0].scores for seed in seeds if seed in untrained]
        references = {Role.UNTRAINED.value: before, **references}
    # A code that was never asked to be additive is not faulted for its additivity error.
    probes_only = subject.objective == UNCONSTRAINED.name
    if seeds:
        finding = succession_finding(
            [real[seed][0].scores for seed in seeds],
            twins,
            references,
            key=subject.columns(),
            subject=evidence.name(subject),
            settings=evidence.settings,
            statistics=tuple(PROBES) if probes_only else STATISTICS,
        )
        yield _unresolved_if_too_wide(finding, real[seeds[0]][0].value("code_width") or 0)


QUESTION = Question(
    name="succession",
    asks="Did the code learn which frame follows which?",
    topic="whether training taught it which frame follows which",
    measures=(SUCCESSION,),
    arms=lambda objective: (
        [UNTRAINED, (objective.name, "real"), (objective.name, "destroyed")]
        if objective.constrained or objective.name == UNCONSTRAINED.name
        else []
    ),
    answer=_answer,
    claims={
        "learned": "The code tells the true next frame from wrong ones better than it does "
        "untrained, or trained on wrongly paired frames. This is not action content.",
        "not-learned": "Within the stated margin, the code tells the true next frame from wrong "
        "ones no better than it does when trained on wrongly paired frames.",
    },
    needs_a_code=True,
)

"""What the reader of a policy study must know: warnings, and departures from the paper."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from lamaudit.core.formatting import number, percent
from lamaudit.core.notices import Notice
from lamaudit.core.results import Finding, Row
from lamaudit.policy.arms import BLIND, index_arms
from lamaudit.policy.benchmarks.libero import Libero, ScriptedLibero
from lamaudit.policy.benchmarks.metaworld import MetaWorld
from lamaudit.policy.settings import BENCHMARK_PRESETS
from lamaudit.policy.study import Study
from lamaudit.questions.degeneracy import COLLAPSED_RANK

_NO_ROOM = 0.05
_SOUND_EXPERT = 0.8
_PROTOCOL = ("demos", "epochs", "policy_rate", "checkpoint", "episodes", "max_steps", "seeds")


def _success_warnings(rows: Sequence[Row], findings: Sequence[Finding]) -> Iterator[Notice]:
    rates = [
        row.value for row in rows if row.measure == "success" and row.objective != BLIND.objective
    ]
    if rates and not _NO_ROOM <= (mean := float(np.mean(rates))) <= 1 - _NO_ROOM:
        code, advice = ("floor", "train longer") if mean < 0.5 else ("ceiling", "use fewer --demos")
        yield Notice(
            f"success-{code}",
            f"Mean success is {percent(mean)}, which leaves the arms no room to differ: {advice}, "
            "or choose another task.",
        )
    if any(found.question == "policy-images" and found.verdict != "raises" for found in findings):
        yield Notice(
            "images-not-needed",
            "The policy is not shown to do better with images than without, so this study may be "
            "blind to the quality of a visual backbone.",
        )
    for row in rows:
        if row.measure == "expert_success" and row.value < _SOUND_EXPERT:
            yield Notice(
                "expert-fails",
                f"The scripted expert solves only {percent(row.value)} of the episodes of "
                f"{row.task}. --max-steps may be too low.",
            )


def _collapse_warnings(study: Study, rows: Sequence[Row]) -> Iterator[Notice]:
    width, collapsed = study.settings.state_width, []
    for arm, scored in index_arms(rows, len(study.tasks)).items():
        if (rank := scored.mean("state_effective_rank")) < min(COLLAPSED_RANK, width / 2):
            collapsed.append(f"{number(rank)} ({arm.label.lower()})")
    if collapsed:
        yield Notice(
            "state-collapse",
            f"The pretrained state uses few of its {width} directions, which makes low algebraic "
            f"errors easy. Its effective rank is {', '.join(collapsed)}.",
        )


def policy_warnings(study: Study, rows: Sequence[Row], findings: Sequence[Finding]) -> list[Notice]:
    """Everything that limits what the verdicts show."""
    settings = study.settings
    notices = [*_success_warnings(rows, findings), *_collapse_warnings(study, rows)]
    if settings.checkpoint == "best-rollouts":
        text = (
            "Each policy is the checkpoint that did best on initial states that also score it, as "
            "in LIBERO's protocol. This flatters every success rate; --checkpoint last does not."
        )
        notices.append(Notice("checkpoint-selection", text))
    return notices


def departures(study: Study) -> list[str]:
    """How this study differs from the paper's."""
    settings, benchmark = study.settings, study.benchmark
    sentences = [
        "The paper gives no encoder widths, gap or pretraining length; these are lamaudit's.",
        "Each seed has its own destroyed pairing, shared by its arms.",
    ]
    if settings.policy != "transformer":
        sentences.append("The policy is a small convolutional one, not LIBERO's transformer.")
    if isinstance(benchmark, MetaWorld):
        sentences.append(
            "The benchmark is Meta-World, with scripted demonstrations, drawn without shadows, "
            "reflections, anti-aliasing or the arm above the hand."
        )
    elif not isinstance(benchmark, Libero):
        sentences.append(f"The benchmark is {benchmark.name}, not LIBERO.")
    else:
        sentences.append("LIBERO's frames, which it stores upside down, are turned upright.")
        if isinstance(benchmark, ScriptedLibero):
            sentences.append("The demonstrations are scripted, not LIBERO's human ones.")
        paper = BENCHMARK_PRESETS["libero-goal"]["paper"]
        changed = [
            f"{name} is {getattr(settings, name)}, not {paper[name]}"
            for name in _PROTOCOL
            if getattr(settings, name) != paper[name]
        ]
        changed += [f"an epoch has {settings.epoch_steps} steps"] if settings.epoch_steps else []
        if changed:
            sentences.append(f"The protocol differs: {'; '.join(changed)}.")
    return sentences

"""``lamaudit policy``: clone policies from codes or pretrained backbones, and roll them out."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from lamaudit.api.adapter_gap import say_gap_is_kept, trained_gap_in_steps
from lamaudit.api.adapter_record import adapters_used
from lamaudit.api.command import FolderRecord, command, with_folders_weight
from lamaudit.core.errors import InputError
from lamaudit.core.results import Results
from lamaudit.core.settings import flag, resolve
from lamaudit.core.storage import upgrade
from lamaudit.core.terminal.progress import say
from lamaudit.models.adapters.load import ADAPTERS
from lamaudit.models.settings import StackSpec
from lamaudit.policy.arms import PolicyArm
from lamaudit.policy.benchmarks.load import count_tasks, load_benchmark, opened, steps_a_second
from lamaudit.policy.benchmarks.own import OwnBenchmark
from lamaudit.policy.cost import describe_cost
from lamaudit.policy.settings import BENCHMARK_PRESETS, LABEL_ARMS, SMALL_PRESETS, PolicySettings
from lamaudit.sources.reference.stacks import require_room
from lamaudit.sources.trained.names import (
    listed_checkpoints,
    listed_models,
    model_words,
    named_models,
)
from lamaudit.usercode.resuming import refuse_fresh

if TYPE_CHECKING:
    from lamaudit.policy.benchmarks.protocol import Benchmark


def _check_without_model(settings: PolicySettings) -> None:
    if settings.labelling.checkpoint:
        remedy = "Give one. To choose a policy's own epoch, use --keep-epoch."
        raise InputError("--checkpoint is for a --model", remedy)
    if not settings.arms and not settings.backbone:
        raise InputError("there are neither --arms nor a --backbone", "Give one, or a --model.")
    for name in ("checkout", "model_image_size", "encoder"):
        if settings.flat()[name]:
            raise InputError(f"{flag(name)} is for a --model", "Give one, or leave it out.")


def _with_folders_defaults(
    settings: PolicySettings, benchmark: str, has_model: bool
) -> tuple[PolicySettings, list[str]]:
    """The defaults that a folder was begun with. Otherwise a repeat would train its cells again.

    Returns:
        The settings, and the flags without which a repeat would go back to those defaults.
    """
    former, values = upgrade.policy_defaults(benchmark), settings.flat()
    kept = {name: value for name, value in former.items() if name not in settings.chosen()}
    transfers = settings.backbone or any(PolicyArm.named(arm).pretrained for arm in settings.arms)
    matters = {"backbone_transfer": transfers, "code_map": has_model}
    if told := [name for name in kept if matters.get(name, True)]:
        then, now = (
            " ".join(f"{flag(name)} {of[name]}" for name in told) for of in (former, values)
        )
        say(f"This folder was begun with {then}, and goes on so. To train anew, give {now}.")
    usual = PolicySettings.offered()
    left = [name for name in former if name not in kept and values[name] == usual[name].default]
    return settings.changed(**kept), [word for name in left for word in (flag(name), values[name])]


def _at_adapters_gap(
    settings: PolicySettings, asked: set[str], models: list[object], fps: float | None
) -> tuple[PolicySettings, str]:
    """The settings at a published model's own gap, and its name, unless a gap was ``asked`` for."""
    found = None if "gap" in asked else trained_gap_in_steps(models, fps)
    if found is None:
        return settings, ""
    name, gap = found
    # A code says nothing of the actions after its target.
    chunk = settings.cloning.chunk if "chunk" in asked else min(settings.cloning.chunk, gap)
    return settings.changed(gap=gap, chunk=chunk), name


def policy(
    benchmark: str | Benchmark,
    *,
    out: str | Path,
    model: Any = None,
    config: str | Path | None = None,
    **settings: Any,
) -> Results:
    """Run the downstream policy study, and write its report. Repeating the call resumes it.

    With a benchmark of your own, that takes ``resume=True``; ``fresh=True`` does all of it anew.

    Args:
        benchmark: ``pixel-world``, ``metaworld``, ``libero-goal``, ``libero-spatial``,
            ``FILE.py:NAME``, or an object that follows
            :class:`~lamaudit.policy.benchmarks.protocol.Benchmark`.
        out: The run folder.
        model: Trained models whose codes are to be cloned, as for ``score``. ``checkpoint`` then
            takes their weights, and the default ``arms`` are their two references.
        config: A TOML file of settings.
        settings: Fields of :class:`~lamaudit.policy.settings.PolicySettings`.

    Returns:
        The stored results. With ``cost_only`` they are empty, and their ``subject`` is the cost.
    """
    typed = benchmark if isinstance(benchmark, str) else "FILE.py:NAME"
    presets = BENCHMARK_PRESETS.get(typed, SMALL_PRESETS)
    has_model = model is not None
    if has_model:
        presets = {name: {**preset, "arms": LABEL_ARMS} for name, preset in presets.items()}
    if "checkpoint" in settings:
        settings["checkpoint"] = listed_checkpoints(settings["checkpoint"])
    chosen = resolve(PolicySettings, settings, config, presets)
    if not has_model:
        _check_without_model(chosen)
    chosen, notices = with_folders_weight(chosen, out)
    named = named_models(model, chosen.as_for_score()) if has_model else {}
    models = {
        "/".join(filter(None, (name, one.variant.removeprefix("checkpoint=")))): one
        for name, each in named.items()
        for one in each
    }
    folder_path = Path(out).expanduser()
    benchmark, adapter, flags = opened(benchmark), "", list[str]()
    given = [one for _, one in listed_models(model)] if has_model else []
    adapters = [one for one in given if isinstance(one, str) and one in ADAPTERS]
    asked = resolve(PolicySettings, settings, config).chosen() if adapters else set()
    if FolderRecord.of(folder_path).has_former_defaults:
        chosen, flags = _with_folders_defaults(chosen, typed, has_model)
        say_gap_is_kept([] if "gap" in asked else adapters, chosen.pretraining.gap)
    elif adapters:
        chosen, adapter = _at_adapters_gap(chosen, asked, given, steps_a_second(benchmark))
        # The command leaves out a preset's own gap, and its repeat would then take the adapter's.
        usual = resolve(PolicySettings, {"preset": chosen.preset}, None, presets).pretraining.gap
        flags = ["--gap", str(usual)] * (not adapter and chosen.pretraining.gap == usual)
    cost = describe_cost(typed, count_tasks(benchmark, chosen), len(models), chosen)
    if chosen.cost_only:
        return Results("policy", cost)
    stored = (
        benchmark.cells(chosen.resuming, chosen.execution)
        if isinstance(benchmark, OwnBenchmark)
        else None
    )
    if stored:
        stored.decide(folder_path)  # Refuses before anything is written.
    else:
        refuse_fresh(chosen.resuming)
    say(cost)

    from lamaudit.policy.results import gather_results
    from lamaudit.policy.stages import run_stages
    from lamaudit.policy.study import design_study

    require_room(
        [StackSpec("additive", "fixed", "unconstrained", chosen.pretraining)],
        chosen.pretraining.state_width,
        chosen.execution,
    )
    loaded = load_benchmark(benchmark, chosen, folder_path)
    study = design_study(loaded, chosen, models, adapter)
    words = ["policy", typed, *(model_words(model) if has_model else ()), "--out", out, *flags]
    with command(words, out, chosen, presets) as run:
        if stored and isinstance(loaded, OwnBenchmark):
            known = loaded.known_as(stored.identity(run.folder))
            study = design_study(known, chosen, models, adapter)
        run.provenance |= adapters_used(named)
        run.will_train(chosen.seeds)
        run.warnings += notices
        return run.publish(gather_results(study, run.store, run_stages(study, models, run.store)))

"""``lamaudit policy``: clone policies from codes or pretrained backbones, and roll them out."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from lamaudit.api.command import command, with_folders_weight
from lamaudit.core.errors import InputError
from lamaudit.core.results import Results
from lamaudit.core.settings import flag, resolve
from lamaudit.core.terminal.progress import say
from lamaudit.models.settings import StackSpec
from lamaudit.policy.benchmarks.load import count_tasks, load_benchmark, opened
from lamaudit.policy.benchmarks.own import OwnBenchmark
from lamaudit.policy.cost import describe_cost
from lamaudit.policy.settings import BENCHMARK_PRESETS, LABEL_ARMS, SMALL_PRESETS, PolicySettings
from lamaudit.sources.reference.stacks import require_room
from lamaudit.sources.trained.names import listed_checkpoints, model_words, named_models
from lamaudit.usercode.resuming import refuse_fresh

if TYPE_CHECKING:
    from lamaudit.policy.benchmarks.protocol import Benchmark


def _check_without_model(settings: PolicySettings) -> None:
    if settings.labelling.checkpoint:
        remedy = "Give one. To choose a policy's own epoch, use --keep-epoch."
        raise InputError("--checkpoint is for a --model", remedy)
    if not settings.arms and not settings.backbone:
        raise InputError("there are neither --arms nor a --backbone", "Give one, or a --model.")
    for name in ("checkout", "encoder"):
        if settings.flat()[name]:
            raise InputError(f"{flag(name)} is for a --model", "Give one, or leave it out.")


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
    models = {
        "/".join(filter(None, (name, one.variant.removeprefix("checkpoint=")))): one
        for name, each in (named_models(model, chosen.as_for_score()) if has_model else {}).items()
        for one in each
    }
    folder_path = Path(out).expanduser()
    benchmark = opened(benchmark)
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
    study = design_study(loaded, chosen, models)
    words = ["policy", typed, *(model_words(model) if has_model else ()), "--out", out]
    with command(words, out, chosen, presets) as run:
        if stored and isinstance(loaded, OwnBenchmark):
            study = design_study(loaded.known_as(stored.identity(run.folder)), chosen, models)
        run.will_train(chosen.seeds)
        run.warnings += notices
        return run.publish(gather_results(study, run.store, run_stages(study, models, run.store)))

"""``lamaudit policy``: clone policies from codes or pretrained backbones, and roll them out."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from lamaudit.api.command import command
from lamaudit.api.covariance_weight import with_folders_weight
from lamaudit.core.errors import InputError
from lamaudit.core.progress import say
from lamaudit.core.results import Results
from lamaudit.core.settings import flag, resolve
from lamaudit.models.settings import StackSpec
from lamaudit.policy.benchmarks.load import count_tasks, load_benchmark, opened
from lamaudit.policy.benchmarks.own import OwnBenchmark
from lamaudit.policy.cost import describe_cost
from lamaudit.policy.settings import (
    BENCHMARK_PRESETS,
    LABEL_ARMS,
    SELECTIONS,
    SMALL_PRESETS,
    PolicySettings,
)
from lamaudit.sources.model_list import listed_checkpoints, model_words, named_models
from lamaudit.sources.reference_stacks import require_room

if TYPE_CHECKING:
    from lamaudit.policy.benchmarks.protocol import Benchmark


def _weights_apart(settings: dict[str, Any], has_model: bool) -> dict[str, Any]:
    """``checkpoint`` holds the words that choose a policy's epoch, and the paths of a model."""
    given = listed_checkpoints(settings.get("checkpoint", ()))
    values = list(given) if isinstance(given, list | tuple) else [given]
    paths = [one for one in values if has_model and one not in SELECTIONS]
    apart = {name: value for name, value in settings.items() if name != "checkpoint"}
    if words := [one for one in values if one not in paths]:
        apart["checkpoint"] = next((one for one in words if one not in SELECTIONS), words[-1])
    if paths and "weights" in settings:
        raise InputError("--checkpoint and --weights both name a model's weights", "Give one.")
    return apart | ({"weights": paths} if paths else {})


def _check_arms(settings: PolicySettings, has_model: bool) -> None:
    if has_model:
        return
    if not settings.arms and not settings.backbone:
        raise InputError("there are neither --arms nor a --backbone", "Give one, or a --model.")
    for name in ("weights", "checkout", "encoder"):
        if getattr(settings, name):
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

    Args:
        benchmark: ``pixel-world``, ``metaworld``, ``libero-goal``, ``libero-spatial``,
            ``FILE.py:NAME``, or an object that follows
            :class:`~lamaudit.policy.benchmarks.protocol.Benchmark`.
        out: The run folder.
        model: Trained models whose codes are to be cloned, as for ``score``. ``checkpoint`` then
            takes their weights too, and the default ``arms`` are their two references.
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
    chosen = resolve(PolicySettings, _weights_apart(settings, has_model), config, presets)
    _check_arms(chosen, has_model)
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
    say(cost)

    from lamaudit.policy.results import gather_results
    from lamaudit.policy.stages import run_stages
    from lamaudit.policy.study import design_study

    require_room(
        [StackSpec("additive", "fixed", "unconstrained", chosen)], chosen.state_width, chosen
    )
    loaded = load_benchmark(benchmark, chosen, folder_path)
    study = design_study(loaded, chosen, models)
    words = ["policy", typed, *(model_words(model) if has_model else ()), "--out", out]
    with command(words, out, chosen, presets) as run:
        if isinstance(loaded, OwnBenchmark):
            loaded.identify(run.store)
            study = design_study(loaded, chosen, models)
        run.will_train(chosen.seeds)
        run.warnings += notices
        return run.publish(gather_results(study, run.store, run_stages(study, models, run.store)))

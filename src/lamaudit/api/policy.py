"""``lamaudit policy``: pretrain under each objective, fine-tune policies, and roll them out."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from lamaudit.api.command import command
from lamaudit.api.covariance_weight import with_folders_weight
from lamaudit.core.progress import say
from lamaudit.core.results import Results
from lamaudit.core.settings import resolve
from lamaudit.models.settings import StackSpec
from lamaudit.policy.benchmarks.load import count_tasks, load_benchmark, opened
from lamaudit.policy.benchmarks.own import OwnBenchmark
from lamaudit.policy.cost import describe_cost
from lamaudit.policy.settings import BENCHMARK_PRESETS, SMALL_PRESETS, PolicySettings
from lamaudit.sources.reference_stacks import require_room

if TYPE_CHECKING:
    from lamaudit.policy.benchmarks.protocol import Benchmark


def policy(
    benchmark: str | Benchmark,
    *,
    out: str | Path,
    config: str | Path | None = None,
    **settings: Any,
) -> Results:
    """Run the downstream policy study, and write its report. Repeating the call resumes it.

    Args:
        benchmark: ``pixel-world``, ``metaworld``, ``libero-goal``, ``libero-spatial``,
            ``FILE.py:NAME``, or an object that follows
            :class:`~lamaudit.policy.benchmarks.protocol.Benchmark`.
        out: The run folder.
        config: A TOML file of settings.
        settings: Fields of :class:`~lamaudit.policy.settings.PolicySettings`.

    Returns:
        The stored results. With ``cost_only`` they are empty, and their ``subject`` is the cost.
    """
    typed = benchmark if isinstance(benchmark, str) else "FILE.py:NAME"
    presets = BENCHMARK_PRESETS.get(typed, SMALL_PRESETS)
    chosen = resolve(PolicySettings, settings, config, presets)
    chosen, notices = with_folders_weight(chosen, out)
    folder_path = Path(out).expanduser()
    benchmark = opened(benchmark)
    cost = describe_cost(typed, count_tasks(benchmark, chosen), chosen)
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
    study = design_study(loaded, chosen)
    with command(["policy", typed, "--out", out], out, chosen, presets) as run:
        if isinstance(loaded, OwnBenchmark):
            loaded.identify(run.store)
            study = design_study(loaded, chosen)
        run.will_train(chosen.seeds)
        run.warnings += notices
        return run.publish(gather_results(study, run.store, run_stages(study, run.store)))

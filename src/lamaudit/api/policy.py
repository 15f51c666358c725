"""``lamaudit policy``: pretrain under each objective, fine-tune policies, and roll them out."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from lamaudit.api.provenance import provenance
from lamaudit.api.publish import publish
from lamaudit.core.folder import open_run_folder
from lamaudit.core.progress import say
from lamaudit.core.results import Results
from lamaudit.core.settings import resolve
from lamaudit.jobs.settings import devices
from lamaudit.policy.benchmarks.load import count_tasks, load_benchmark
from lamaudit.policy.cost import describe_cost
from lamaudit.policy.settings import BENCHMARK_PRESETS, SMALL_PRESETS, PolicySettings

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
        benchmark: ``metaworld``, ``libero-goal``, ``libero-spatial``, ``FILE.py:NAME``, or an
            object that follows :class:`~lamaudit.policy.benchmarks.protocol.Benchmark`.
        out: The run folder.
        config: A TOML file of settings.
        settings: Fields of :class:`~lamaudit.policy.settings.PolicySettings`.

    Returns:
        The stored results. With ``cost_only`` they are empty, and their ``subject`` is the cost.
    """
    typed = benchmark if isinstance(benchmark, str) else "FILE.py:NAME"
    presets = BENCHMARK_PRESETS.get(typed, SMALL_PRESETS)
    chosen = resolve(PolicySettings, settings, config, presets)
    folder_path = Path(out).expanduser()
    cost = describe_cost(typed, count_tasks(benchmark, chosen), chosen)
    if chosen.cost_only:
        return Results("policy", cost)
    say(cost)

    from lamaudit.audit.protocol import note_seeds, seed_warnings
    from lamaudit.policy.results import gather_results
    from lamaudit.policy.stages import run_stages
    from lamaudit.policy.study import design_study

    devices(chosen)
    study = design_study(load_benchmark(benchmark, chosen, folder_path), chosen)
    with open_run_folder(folder_path, chosen) as folder:
        planned = note_seeds(folder.path, chosen.seeds)
        results = gather_results(study, folder.store, run_stages(study, folder.store))
        results.warnings += seed_warnings(results, chosen.seeds, planned)
        results.provenance["planned_seeds"] = planned
        results.provenance |= provenance(["policy", typed, "--out", out], chosen, presets)
        return publish(results, folder.path)

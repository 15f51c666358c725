"""The commands. Each function adds its arguments to a parser, and returns what carries it out.

A function's docstring is the command's line in ``--help``.
"""

from __future__ import annotations

import gc
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from importlib import import_module
from typing import Any

import lamaudit
from lamaudit.cli import printing, summary
from lamaudit.cli.options import add_settings
from lamaudit.core.settings import Settings
from lamaudit.core.terminal.progress import printable

Execute = Callable[[Namespace], int]


def _calling(
    parser: ArgumentParser,
    kinds: type[Settings] | tuple[type[Settings], ...],
    call: Callable[[Namespace, dict[str, Any]], int],
) -> Execute:
    """Add the flags of ``kinds``. ``call`` gets the arguments, and the settings among them."""
    names = add_settings(parser, *(kinds if isinstance(kinds, tuple) else [kinds]))
    return lambda given: call(
        given, {name: one for name, one in vars(given).items() if name in names}
    )


def _add_out(parser: ArgumentParser, what: str = "The folder for the results.") -> None:
    parser.add_argument("--out", required=True, metavar="DIR", help=what)


def demo(parser: ArgumentParser) -> Execute:
    """Train and score two small models, offline."""
    from lamaudit.audit.settings import DemoSettings

    parser.add_argument("--out", default="runs/demo", metavar="DIR", help="Default: runs/demo.")
    return _calling(
        parser,
        DemoSettings,
        lambda given, settings: summary.print_summary(lamaudit.demo(out=given.out, **settings)),
    )


def inspect(parser: ArgumentParser) -> Execute:
    """Say what was read, dropped and doubted; encodes nothing."""
    from lamaudit.data.settings import DataSettings
    from lamaudit.pairing.settings import PairingSettings

    def call(given: Namespace, settings: dict[str, Any]) -> int:
        found = lamaudit.inspect(given.data, contact_sheet=given.contact_sheet, **settings)
        return printing.print_inspection(found, given.json)

    parser.add_argument("data", metavar="DATA", help="A folder, a file, or a Hub id.")
    parser.add_argument("--json", action="store_true", help="Print JSON.")
    parser.add_argument(
        "--contact-sheet",
        metavar="FILE.png",
        help="Write a few frames as they are read, to check the camera, orientation and colours.",
    )
    return _calling(parser, (DataSettings, PairingSettings), call)


def extract(parser: ArgumentParser) -> Execute:
    """Write frozen features to a file."""
    from lamaudit.features.settings import ExtractSettings

    def call(given: Namespace, settings: dict[str, Any]) -> int:
        dataset = lamaudit.extract(given.data, out=given.out, **settings)
        return printing.print_extraction(dataset, given.out)

    parser.add_argument("data", metavar="DATA", help="Recordings: a path or a Hub id.")
    parser.add_argument("--out", required=True, metavar="FILE.npz", help="The file to write.")
    return _calling(parser, ExtractSettings, call)


def run(parser: ArgumentParser) -> Execute:
    """Run the audit, on the reference models, a published design or your recipe."""
    from lamaudit.audit.settings import AuditSettings
    from lamaudit.models.pixel.designs import DESIGNS
    from lamaudit.sources.settings import MethodSettings

    def call(given: Namespace, settings: dict[str, Any]) -> int:
        whose = {"recipe": given.recipe, "method": given.method}
        return summary.print_summary(lamaudit.run(*given.data, out=given.out, **whose, **settings))

    parser.add_argument("data", nargs="+", metavar="DATA", help="Features files or recordings.")
    _add_out(parser)
    parser.add_argument(
        "--recipe",
        metavar="FILE.py:NAME",
        help="Audit your train(data, seed), or train(data, objective, seed), in place of the "
        "reference models. It keeps its own training defaults, and is asked for as few pairs as "
        "in `lamaudit score`.",
    )
    parser.add_argument(
        "--method",
        metavar="NAME",
        help=f"Audit a small pixel model in a published design: {', '.join(DESIGNS)}.",
    )
    return _calling(parser, (AuditSettings, MethodSettings), call)


def _import_for_good(*modules: str) -> None:
    """Import modules whose objects no garbage collection then visits, which saves some seconds.

    Only a fresh process does so, before any of the user's code: what is frozen is never closed.
    """
    from lamaudit.core.memory import collector_paused

    if "torch" not in sys.modules:
        with collector_paused():
            for name in modules:
                import_module(name)
            gc.freeze()


def score(parser: ArgumentParser) -> Execute:
    """Score trained models, and say which to pick."""
    from lamaudit.sources.settings import ScoreSettings

    def call(given: Namespace, settings: dict[str, Any]) -> int:
        if given.data is None and len(given.model) < 2:
            parser.error("the following arguments are required: DATA")
        data = given.model.pop() if given.data is None else given.data
        _import_for_good("torch", "lamaudit.api.score")
        results = lamaudit.score(data, model=given.model, out=given.out, **settings)
        return summary.print_summary(results)

    # Optional to the parser alone, which gives --model a DATA that directly follows it.
    parser.add_argument("data", metavar="DATA", nargs="?", help="A features file, or recordings.")
    parser.add_argument(
        "--model",
        required=True,
        nargs="+",
        action="extend",
        help="Your FILE.py:OBJECT, or lapa, univla, alam, adaworld or dreamdojo. Several are "
        "compared; name each with NAME=.",
    )
    _add_out(parser)
    return _calling(parser, ScoreSettings, call)


def bench(parser: ArgumentParser) -> Execute:
    """Score a model on a fixed suite, beside baselines and under distractors."""
    from lamaudit.bench.settings import BenchSettings

    def call(given: Namespace, settings: dict[str, Any]) -> int:
        results = lamaudit.bench(model=given.model, out=given.out, **settings)
        if results.folder is not None:
            return summary.print_summary(results)
        print(printable(results.subject))  # With --export, that is all there is.
        return 0

    parser.add_argument("--model", nargs="+", action="extend", help="One or more, as for score.")
    _add_out(parser)
    return _calling(parser, BenchSettings, call)


def encode(parser: ArgumentParser) -> Execute:
    """Write a model's code for every transition, also for LARYBench."""
    from lamaudit.sources.export.settings import EncodeSettings

    def call(given: Namespace, settings: dict[str, Any]) -> int:
        written = lamaudit.encode(given.data, model=given.model, out=given.out, **settings)
        return printing.print_encoding(written)

    parser.add_argument("data", metavar="DATA", help="Recordings, features, or a LARYBench list.")
    parser.add_argument("--model", required=True, help="One model, given as for score.")
    _add_out(parser, "The folder for the codes.")
    return _calling(parser, EncodeSettings, call)


def check(parser: ArgumentParser) -> Execute:
    """Try a model or recipe on tiny data, and say what is wrong."""
    from lamaudit.sources.settings import CheckSettings

    parser.add_argument("target", metavar="FILE.py:NAME", help="A model, a recipe or an adapter.")
    return _calling(
        parser,
        CheckSettings,
        lambda given, settings: printing.print_checks(lamaudit.check(given.target, **settings)),
    )


def plan(parser: ArgumentParser) -> Execute:
    """Write pairings and queries for training elsewhere."""
    from lamaudit.sources.settings import PlanSettings

    def call(given: Namespace, settings: dict[str, Any]) -> int:
        return printing.print_plan(lamaudit.plan(given.data, out=given.out, **settings), given.out)

    parser.add_argument("data", metavar="DATA", help="A features file, or recordings.")
    _add_out(parser, "The folder for the plan.")
    return _calling(parser, PlanSettings, call)


def collect(parser: ArgumentParser) -> Execute:
    """Finish the audit from the codes that come back."""
    from lamaudit.sources.settings import CollectSettings

    parser.add_argument("folder", metavar="DIR", help="The folder that lamaudit plan wrote.")
    return _calling(
        parser,
        CollectSettings,
        lambda given, settings: summary.print_summary(lamaudit.collect(given.folder, **settings)),
    )


def seeds(parser: ArgumentParser) -> Execute:
    """Paired effects and the seed budget, from a table of results."""
    from lamaudit.seeds.settings import SeedsSettings

    def call(given: Namespace, settings: dict[str, Any]) -> int:
        results = lamaudit.seeds(given.table, out=given.out, **settings)
        return printing.print_contrasts(results, given.json)

    parser.add_argument("table", metavar="TABLE.csv", help="Columns arm, seed, score [, task].")
    parser.add_argument("--json", action="store_true", help="Print every number as JSON.")
    parser.add_argument("--out", metavar="DIR", help="Also write a report with plots.")
    return _calling(parser, SeedsSettings, call)


def policy(parser: ArgumentParser) -> Execute:
    """Test codes or pretrained backbones in a policy."""
    from lamaudit.policy.settings import BENCHMARK_PRESETS, PolicySettings

    def call(given: Namespace, settings: dict[str, Any]) -> int:
        lists = [one for one in (settings.get("checkpoint", []), given.model or []) if one[1:]]
        if given.benchmark is None and len(lists) != 1:
            parser.error("the following arguments are required: BENCHMARK")
        benchmark = lists[0].pop() if given.benchmark is None else given.benchmark
        results = lamaudit.policy(benchmark, out=given.out, model=given.model, **settings)
        if results.folder is not None:
            return summary.print_summary(results)
        print(results.subject)  # With --cost-only, that is all there is.
        return 0

    known = f"{', '.join(BENCHMARK_PRESETS)}, or FILE.py:NAME."
    # Optional to the parser alone, which gives --checkpoint or --model a BENCHMARK that follows.
    parser.add_argument("benchmark", metavar="BENCHMARK", nargs="?", help=known)
    parser.add_argument(
        "--model",
        nargs="+",
        action="extend",
        help="Clone a policy on the codes of each of these models, given as for score.",
    )
    _add_out(parser)
    return _calling(parser, PolicySettings, call)


def report(parser: ArgumentParser) -> Execute:
    """Rebuild or merge reports, without training."""
    parser.add_argument("folders", metavar="DIR", nargs="+", help="A finished run folder.")
    parser.add_argument("--out", metavar="DIR", help="Merge the folders into one report here.")
    return lambda given: summary.print_summary(lamaudit.report(*given.folders, out=given.out))


def status(parser: ArgumentParser) -> Execute:
    """Show which cells are done, running and failed."""
    parser.add_argument("folder", metavar="DIR", help="The folder that --out named.")
    parser.add_argument("--json", action="store_true", help="Print every job, with tracebacks.")
    return lambda given: printing.print_status(lamaudit.status(given.folder), given.json)


_IN_ORDER = (
    demo,
    inspect,
    extract,
    run,
    score,
    bench,
    encode,
    check,
    plan,
    collect,
    seeds,
    policy,
    report,
    status,
)
COMMANDS = {command.__name__: command for command in _IN_ORDER}

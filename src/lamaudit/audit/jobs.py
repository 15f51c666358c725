"""The jobs of an audit: each encodes and scores one group of cells, and stores the scores."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cache, partial

from lamaudit.audit.cells import Cell
from lamaudit.audit.prepare import Prepared
from lamaudit.audit.scoring import MeasureSet, Scorer, read_scores, scores_entry
from lamaudit.audit.source import CellGroup, CodeSource, Encoding, Request, require_disk_for_codes
from lamaudit.core.errors import LamauditError
from lamaudit.core.formatting import counted, size_in_bytes
from lamaudit.core.results import Role, Row, ScoredCell, Scores
from lamaudit.core.storage.store import Entry, Store
from lamaudit.core.terminal.progress import say
from lamaudit.jobs.job import perform
from lamaudit.jobs.run import Job, run_jobs
from lamaudit.measures.algebra.destruction import destruction
from lamaudit.measures.references import FEATURES, SWAP
from lamaudit.models.stored_codes import lacking
from lamaudit.pairing.couples import draw_couples

WITHOUT_A_MODEL = 0.3
"""The cost of a job that scores the data itself, or a hand-built code."""

_FEW_NUMBERS = 1_000_000


@dataclass(frozen=True, eq=False)
class Task:
    """Scores to be had.

    Attributes:
        columns: The key columns of their rows.
        label: Their owner's name in messages.
        store_key: Where they are stored.
        job: The job that makes them, which tasks may share; or the reason why there is none.
        disk, may_decode: As in ``CellGroup``.
        training: The job that makes what ``job`` needs, if it needs anything.
    """

    columns: Row
    label: str
    store_key: str
    job: Job | str
    disk: Callable[[int], int] | None = None
    training: Job | None = None
    may_decode: bool = True


def _encode_and_score(
    encode: Encoding,
    may_decode: bool,
    cells: Mapping[str, Cell],
    scorer: Scorer,
    store: Store,
    missing: tuple[str, ...],
    device: str,
) -> list[tuple[str, Entry | Exception]]:
    keys, build = {cells[key]: key for key in missing}, cache(scorer.measure_set)

    def measures(cell: Cell) -> MeasureSet:
        return build(cell.realisation, cell.triple_rule)

    request = Request(
        list(keys),
        lambda cell: measures(cell).pairs if may_decode else measures(cell).pairs_without_decoder,
        lambda cell: measures(cell).essential_pairs,
        store,
        device,
        draw_couples(scorer.data.dataset),
    )
    outcomes: list[tuple[str, Entry | Exception]] = []
    with ThreadPoolExecutor(1) as beside:
        # While the user's model runs, as on a GPU, a core is usually free.
        if (first := next(iter(keys))).role is Role.GIVEN:
            beside.submit(measures(first).fit_shared)
        for cell, codes in encode(request):
            beside.shutdown()
            if not isinstance(codes, Exception) and len(lacking([codes], request.essential(cell))):
                codes = LamauditError("Its codes lack the pairs of the test triples.")
            outcomes.append(
                (keys[cell], codes if isinstance(codes, Exception) else measures(cell).score(codes))
            )
    return outcomes


def group_tasks(groups: Sequence[CellGroup], scorer: Scorer) -> list[Task]:
    """One task a cell, and one job a group. Cells with the same model share their scores."""
    tasks = []
    for group in groups:
        keys = {
            cell: scorer.key(model, cell.realisation, cell.triple_rule)
            for cell, model in group.models.items()
        }
        job: Job | str
        training, needs = group.training or (None, "")
        if isinstance(group.encode, str):
            job = group.encode
        else:
            cells = {key: cell for cell, key in keys.items()}
            more = f" and {len(cells) - 1} more" if len(cells) > 1 else ""
            work = partial(_encode_and_score, group.encode, group.may_decode, cells, scorer)
            job = Job(
                tuple(cells),
                next(iter(keys)).label + more,
                work,
                group.cost,
                needs,
                group.is_built_here,
            )
        tasks += [
            Task(cell.key, cell.label, key, job, group.disk, training, group.may_decode)
            for cell, key in keys.items()
        ]
    return tasks


def score_at_once(scorer: Scorer, group: CellGroup, device: str) -> None:
    """Store a group's scores from this process. What fails is left for ``measure`` to report."""
    for task in group_tasks([group], scorer):
        if isinstance(task.job, Job):
            perform(task.job, scorer.data.store, device, wait=False, ended=lambda key: None)


def _data_task(columns: Row, store_key: str, score: Callable[[], Scores]) -> Task:
    def work(store: Store, missing: tuple[str, ...], device: str) -> Iterator[tuple[str, Entry]]:
        yield store_key, scores_entry({"": score()})

    label = f"{columns.family} {columns.realisation}".strip()
    return Task(columns, label, store_key, Job((store_key,), label, work, cost=WITHOUT_A_MODEL))


def data_tasks(cells: Sequence[Cell], scorer: Scorer) -> list[Task]:
    """What the data gives with no model: its frozen features, and each swap that a cell uses."""
    features, rule = Row(family=FEATURES, objective=Role.REFERENCE.value), scorer.data.pairings.rule
    key = scorer.key(FEATURES, 0, rule)
    tasks = [_data_task(features, key, lambda: scorer.measure_set().on_features())]
    for draw in dict.fromkeys((cell.realisation, cell.triple_rule) for cell in cells):
        columns = features._replace(family=SWAP, realisation=str(draw[0]), triple_rule=draw[1])
        score = partial(destruction, scorer.samples(*draw))
        tasks.append(_data_task(columns, scorer.key(SWAP, *draw), score))
    return tasks


def announce(tasks: Sequence[Task], source: CodeSource, scorer: Scorer) -> None:
    """Say how many cells there are, and what the missing ones will cost.

    Raises:
        InputError: The disk has no room for their codes.
    """
    data = scorer.data
    left = [task for task in tasks if not data.store.has(task.store_key)]
    jobs = {task.job.keys: task.job.cost for task in left if isinstance(task.job, Job)}
    heading = f"{data.name}: {counted(len(tasks), 'cell')}"
    if not left:
        say(f"{heading}, already done.")
    elif jobs:
        measures = scorer.measure_set()
        may_decode = any(task.may_decode for task in left)
        pairs = len(measures.pairs if may_decode else measures.pairs_without_decoder)
        jobs |= {task.training.keys: task.training.cost for task in left if task.training}
        cost = source.describe_cost(sum(jobs.values()), pairs)
        disk = sum(task.disk(pairs) for task in left if task.disk)
        room = f" The codes need about {size_in_bytes(disk)} of disk." if disk else ""
        say(f"{heading}, {len(left):,} to do; {cost}.{room}")
        require_disk_for_codes(disk, data.store.root)


def measure(
    tasks: Sequence[Task], data: Prepared, title: str, *, prerequisite: bool = False
) -> tuple[list[ScoredCell], dict[str, str]]:
    """Train, encode and measure whatever the store lacks, and read all the scores.

    Args:
        prerequisite: As for ``run_jobs``.

    Returns:
        The scored cells in the tasks' order, and the reason for each that failed, by its name.
    """
    jobs = [task.job for task in tasks if isinstance(task.job, Job)]
    jobs += [t.training for t in tasks if t.training and not data.store.intact(t.store_key)]
    execution, features = data.settings.execution, data.dataset.features
    left = [job for job in jobs if not (job.here or all(map(data.store.has, job.keys)))]
    is_small = features is not None and features.size <= _FEW_NUMBERS
    if is_small and not execution.workers and all(job.cost == WITHOUT_A_MODEL for job in left):
        jobs = [replace(job, here=True) for job in jobs]  # Workers would take longer to start.
    failed = run_jobs(jobs, data.store, execution, title, prerequisite=prerequisite)
    scored, failures = [], {}
    for task in tasks:
        if reason := task.job if isinstance(task.job, str) else failed.get(task.store_key):
            failures[data.label(task.label)] = reason
        else:
            cells = read_scores(data.store.read(task.store_key), data.columns(task.columns))
            scored += [replace(cell, store_key=task.store_key) for cell in cells]
    return scored, failures

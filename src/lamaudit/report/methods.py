"""What a run did, in words for a paper: ``methods.tex``, and the last sentence of each caption."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from lamaudit.core.formatting import counted
from lamaudit.core.results import Results, Role
from lamaudit.models.objectives import OBJECTIVES
from lamaudit.policy.arms import CODES
from lamaudit.questions import QUESTIONS
from lamaudit.report.verdicts import interval_rule

_SPLITS = ("train", "val", "test")


def listed(words: list[str]) -> str:
    """Such as ``a, b and c``."""
    return " and ".join(filter(None, (", ".join(words[:-1]), *words[-1:])))


def _seeds(results: Results) -> int:
    """The most seeds that a finding rests on; 0 where the models came trained."""
    if results.kind == "score":
        return 0
    return max((found.seeds for found in results.findings), default=0)


def data_in_words(described: Mapping[str, Any]) -> str:
    """One entry of ``Results.datasets``: its name, and its encoder if it has one."""
    encoder = described.get("encoder")
    return str(described["name"]) + (f" ({encoder} features)" if encoder else "")


def scope(results: Results) -> str:
    """A sentence that names the data and the number of seeds."""
    names = list(dict.fromkeys(map(data_in_words, results.datasets)))
    names = names or list(dict.fromkeys(row.dataset for row in results.rows))
    seeds = counted(_seeds(results), "seed") if _seeds(results) else "no retraining"
    return f"Data: {listed(names)}; {seeds}."


def _data(described: Mapping[str, Any]) -> str:
    facts, (train, val, test) = described["facts"], (described["splits"][s] for s in _SPLITS)
    frames = "frame" if facts.get("gap") == 1 else "frames"
    gap = f", each spanning {facts['gap']} {frames}" if "gap" in facts else ""
    return (
        f"The data set {data_in_words(described)} has "
        f"{counted(described['transitions'], 'transition')}{gap}. "
        f"Whole recordings were split into {train['recordings']:,} for training, "
        f"{val['recordings']:,} for validation and {test['recordings']:,} for testing."
    )


def _training(results: Results, settings: Mapping[str, Any]) -> Iterator[str]:
    arms = dict.fromkeys(
        (row.objective, row.trained_on) for row in results.rows if row.objective in OBJECTIVES
    )
    by_objective: dict[str, list[str]] = {}
    for objective, pairing in arms:
        by_objective.setdefault(OBJECTIVES[objective].title.lower(), []).append(pairing)
    by_pairings: dict[str, list[str]] = {}
    for name, pairings in by_objective.items():
        by_pairings.setdefault(listed(pairings), []).append(name)
    trained = [
        f"the {listed(names)} objective{'s' * (len(names) > 1)} on {pairings} pairings"
        for pairings, names in by_pairings.items()
    ]
    whose = "reference models" if any(row.state for row in results.rows) else "the model"
    steps = f" for {settings['steps']:,} steps" if settings.get("steps") else ""
    if trained:
        yield (
            f"We trained {whose}{steps}, with {counted(_seeds(results), 'seed')}, under "
            f"{listed(trained)}."
        )
    if any(pairing == "destroyed" for _, pairing in arms):
        matched = ", at about the same distance from the source" * (
            settings.get("swap") == "matched"
        )
        yield (
            "A destroyed pairing replaces each true successor by another frame of the same "
            f"recording{matched}."
        )


def _audit(results: Results, settings: Mapping[str, Any]) -> Iterator[str]:
    yield from dict.fromkeys(map(_data, results.datasets))
    if given := list(dict.fromkeys(r.family for r in results.rows if r.role is Role.GIVEN)):
        yield f"We scored {listed(given)} without retraining."
    if comparison := results.comparison:
        yield f"Models were ranked by {comparison['title'].lower()} on the validation recordings."
        yield (
            "None was chosen."
            if comparison["best"] is None
            else "Differences from the best were paired over the test recordings, with "
            f"{100 * comparison['confidence']:.4g}% intervals."
        )
    yield from _training(results, settings)
    tested = [name for name, verdict in results.verdicts.items() if verdict != "not-tested"]
    if asked := [QUESTIONS[name].asks for name in tested if name in QUESTIONS]:
        yield f"We asked: {' '.join(asked)}"
    if "max_triples" in settings:
        triples = settings["max_triples"]
        yield (
            f"Measures used at most {triples:,} triples of each split. Probes were fitted on at "
            f"most {settings.get('max_pairs', triples):,} pairs of the training recordings and "
            "tuned on the validation "
            "recordings, and all results are from the test recordings."
        )
    usual = (
        "Differences were paired by seed. Each verdict rests on one interval that holds the "
        "variance over seeds and, by a bootstrap, over whole test recordings."
        if _seeds(results) > 1
        else "Intervals come from a bootstrap over whole test recordings, and are conditional on "
        "the trained models."
    )
    yield interval_rule(results.findings, usual)


def _policy(results: Results, settings: Mapping[str, Any]) -> Iterator[str]:
    tasks = sum(len(described["tasks"]) for described in results.datasets)
    benchmarks = listed([described["name"] for described in results.datasets])
    yield f"We studied policies on {benchmarks} ({counted(tasks, 'task')})."
    yield from _training(results, settings)
    if models := list(dict.fromkeys(r.variant for r in results.rows if r.objective == CODES)):
        yield (
            f"We labelled the demonstrations with the codes of {listed(models)}, which the "
            "policies learned to predict."
        )
        if "labels" in settings:
            yield (
                "A ridge regression mapped codes to actions, fitted on "
                f"{settings['labels']:,} transitions a task with a gap of {settings['gap']}."
            )
    if "policy" in settings:
        started = "Each arm was" if models else "Each pretrained backbone started"
        yield (
            f"{started} a {settings['policy']} policy, which was cloned "
            f"from {counted(settings['demos'], 'demonstration')} a task for "
            f"{counted(settings['epochs'], 'epoch')}, and rolled out in "
            f"{counted(settings['episodes'], 'episode')} a task."
        )
    yield "Differences of success were paired by seed and by initial state."


def _seed_analysis(results: Results, settings: Mapping[str, Any]) -> Iterator[str]:
    contrasts = listed([found.subject for found in results.findings])
    scale = " of logarithms" * bool(settings.get("log"))
    yield (
        f"We tested {contrasts} by paired t tests{scale} over {counted(_seeds(results), 'seed')}, "
        "with Holm's correction for the number of contrasts."
    )
    if settings.get("margin"):
        yield f"Two one-sided tests, with a margin of {settings['margin']:g}, tested equivalence."


def methods_paragraph(results: Results) -> str:
    """A paragraph of plain text that describes the run, from its stored results alone."""
    provenance = results.provenance
    # A plan's settings decided the audit, and collect's own only say how to read the files.
    settings = provenance.get("plan", provenance).get("settings", {})
    describe = {"policy": _policy, "seeds": _seed_analysis}.get(results.kind, _audit)
    version = provenance.get("versions", {}).get("lamaudit", "")
    sentences = [f"We used {f'lamaudit {version}'.strip()}.", *describe(results, settings)]
    if results.failures:
        sentences.append(f"We left out {counted(len(results.failures), 'failed or missing run')}.")
    return " ".join(sentences)

"""What a run did, in words for a paper: ``methods.tex``, and the last sentence of each caption."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from pathlib import PurePath
from typing import Any

from lamaudit.audit.checkpoints import step_in_name
from lamaudit.core.formatting import counted
from lamaudit.core.results import Results, Role, variant_parts
from lamaudit.measures.content.action_content import FEW
from lamaudit.models.objectives import OBJECTIVES
from lamaudit.policy.arms import CODES
from lamaudit.report.verdicts import interval_rule

_SPLITS = ("train", "val", "test")
_FILE = re.compile(r"^[/.~].*/|\.(py:.*|py|pth?|ckpt|safetensors|npz|zarr|hdf5|h5|zip)\b")
"""What makes a name that of a file."""


def listed(words: list[str]) -> str:
    """Such as ``a, b and c``."""
    return " and ".join(filter(None, (", ".join(words[:-1]), *words[-1:])))


def _seeds(results: Results) -> int:
    """The most seeds that a finding rests on; 0 where the models came trained."""
    return max((one.seeds for one in results.findings if one.role is not Role.GIVEN), default=0)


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


def _features(described: Mapping[str, Any]) -> str:
    """The frozen features in words. A hub's name, such as ``facebook/dinov2-small``, is no file."""
    encoder, size = described.get("encoder") or "", described.get("feature_size")
    if encoder == "pixels":
        return "Each frame was described by its pixels, reduced to 16 \N{MULTIPLICATION SIGN} 16."
    source = f" from {encoder}" * bool(encoder and not _FILE.search(encoder))
    return f"Each frame was described by {counted(size, 'frozen feature')}{source}." if size else ""


def _actions(described: Mapping[str, Any]) -> str:
    facts, codes = described["facts"], {one["code"] for one in described.get("warnings", ())}
    if not (size := described.get("action_size")):
        labels = described.get("labels")
        return (
            f"Each transition had one of {labels} labels." if labels else "There were no actions."
        )
    form = "as recorded"
    if facts.get("actions") == "relative":
        form = f"made relative to {facts.get('actions_relative_to', 'the pose')} at its start"
    elif "absolute-actions" in codes:
        form = "as recorded, which appear to be absolute targets"
    steps = "averaged over parts of it" if "pooled-actions" in codes else "at every step"
    steps = f" {steps}" * (facts.get("cut_by") == "windows" and facts.get("gap") != 1)
    return (
        f"The action of a transition was its commands{steps} ({counted(size, 'number')}), {form}."
    )


def _data(described: Mapping[str, Any], is_named: bool) -> str:
    facts, (train, val, test) = described["facts"], (described["splits"][s] for s in _SPLITS)
    frames = "frame" if facts.get("gap") == 1 else "frames"
    gap = f", each spanning {facts['gap']} {frames}" if "gap" in facts else ""
    name = f" set {_FILE.sub('', described['name'])}" * is_named
    sentences = (
        f"The data{name} had {counted(described['transitions'], 'transition')}{gap}.",
        f"Whole recordings were split into {train['recordings']:,} for training, "
        f"{val['recordings']:,} for validation and {test['recordings']:,} for testing.",
        _actions(described),
        _features(described),
    )
    return " ".join(filter(None, sentences))


def _checkpoints(results: Results, settings: Mapping[str, Any]) -> Iterator[str]:
    """Which trained models were scored, and which was chosen. They go by step, and not by file."""
    role = Role.GIVEN.value
    given = {(row.family, row.variant) for row in results.rows if row.objective == role}
    given = {(name, variant_parts(variant).get("checkpoint", "")) for name, variant in given}
    if not given:
        return
    models, steps = {name for name, _ in given}, [step_in_name(name) for _, name in given]
    if len(files := settings.get("checkpoint", ())) == 1 == len(given):
        steps = [step_in_name(PurePath(files[0]).name)]
    known = sorted(step for step in steps if step is not None)
    scored = counted(len(models), "trained model")
    if len(given) > len(models):
        scored = f"{len(given)} checkpoints of {scored}"
    if len(known) == len(given):
        scored += f", from step {known[0]:,}" + f" to {known[-1]:,}" * (known[-1] > known[0]) + ","
    yield f"We scored {scored} without retraining."
    if settings.get("held_out") or settings.get("test_recordings"):
        yield "No test recording had been used for training."
    elif any(one.code == "training-overlap-unknown" for one in results.warnings):
        yield "The test recordings may have been used for training."
    if not (comparison := results.comparison):
        return
    first = comparison["models"][0]
    chosen = "one" if first["step"] is None else f"the checkpoint at step {first['step']:,}"
    chosen += f" of {first['family']}" * (len(models) > 1 and not _FILE.search(first["family"]))
    yield f"We ranked them by the {comparison['title'].lower()} on the validation recordings, and"
    yield (
        "chose none."
        if comparison["best"] is None
        else f"chose {chosen.replace('one of ', '')}. Differences from it were paired over the "
        f"test recordings, with {100 * comparison['confidence']:.4g}% intervals."
    )


def _probes(results: Results, settings: Mapping[str, Any]) -> Iterator[str]:
    measured = {row.measure for row in results.rows}
    if target := next(
        (one for one in ("action", "motion") if f"{one}_without_target" in measured), ""
    ):
        if target == "motion":
            yield "Optical flow, summed over the frames of a transition, stood in for its action."
        what = "label" if target == "action" and not results.datasets[0]["action_size"] else target
        yield (
            f"A probe read the {what}: a ridge regression and small MLPs, mixed as the validation "
            "recordings preferred, with each dimension of its target standardised. The gain is the "
            "R² that the code added to a probe of the source frame's features and of the code of "
            "that frame with itself."
        )
        if "probe_few_labels" in measured:
            yield f"The probe from {FEW} labels was a ridge regression from the code alone."
    if triples := settings.get("max_triples"):
        yield (
            f"Measures used at most {triples:,} triples of each split. Probes were fitted on at "
            f"most {settings.get('max_pairs', triples):,} pairs of the training recordings and "
            "tuned on the validation recordings, and all results are from the test recordings."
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
    are_several = len({one["name"] for one in results.datasets}) > 1
    yield from dict.fromkeys(_data(one, are_several) for one in results.datasets)
    yield from _checkpoints(results, settings)
    yield from _training(results, settings)
    yield from _probes(results, settings)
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
        are_files = any(map(_FILE.search, models))
        whose = counted(len(models), "trained model") if are_files else listed(models)
        yield (
            f"We labelled the demonstrations with the codes of {whose}, which the "
            "policies learned to predict."
        )
        if "labels" in settings:
            yield (
                "A ridge regression mapped codes to actions, fitted on "
                f"{settings['labels']:,} transitions a task with a gap of {settings['gap']}."
            )
        if settings.get("code_map") == "auto":
            yield (
                "A kernel ridge on the code, or on the code and the proprioception, replaced it "
                "where that halved the leave-one-out error on those transitions."
            )
    if "policy" in settings:
        started = "Each arm was" if models else "Each pretrained backbone started"
        yield (
            f"{started} a {settings['policy']} policy, which was cloned "
            f"from {counted(settings['demos'], 'demonstration')} a task for "
            f"{counted(settings['epochs'], 'epoch')}, and rolled out in "
            f"{counted(settings['episodes'], 'episode')} a task."
        )
    if settings.get("keep_epoch") == "best-rollouts":
        yield "Each policy was the checkpoint with the best success on the evaluation's own states."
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
    sources = [one["provenance"] for one in provenance.get("merged", ())] or [provenance]
    first, *others = (one.get("plan", one).get("settings", {}) for one in sources)
    settings = {
        name: first[name] for name in first if all(o.get(name) == first[name] for o in others)
    }
    describe = {"policy": _policy, "seeds": _seed_analysis}.get(results.kind, _audit)
    version = provenance.get("versions", {}).get("lamaudit", "")
    sentences = [f"We used {f'lamaudit {version}'.strip()}.", *describe(results, settings)]
    if results.failures:
        sentences.append(f"We left out {counted(len(results.failures), 'failed or missing run')}.")
    return " ".join(sentences)

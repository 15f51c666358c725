"""Which of several trained models to pick: chosen on validation, and reported on test."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from lamaudit.audit.cells import Cell
from lamaudit.audit.prepare import Prepared
from lamaudit.audit.scoring import Scorer
from lamaudit.core.errors import InputError, unknown_name
from lamaudit.core.index import Subject
from lamaudit.core.notices import Notice
from lamaudit.core.results import ComparedModel, Comparison, Role, ScoredCell, variant_parts
from lamaudit.measures.content.action_content import FEW_LABELS
from lamaudit.measures.content.decoding import DECODER_GAIN
from lamaudit.measures.content.shares import CUT_COPYING, STATE_SHARE, TRANSFER_SHARE
from lamaudit.measures.headlines import HEADLINES, Headline
from lamaudit.questions import QUESTIONS, leakage
from lamaudit.questions.degeneracy import degeneracy
from lamaudit.questions.question import Evidence
from lamaudit.stats.bootstrap import Resampling
from lamaudit.stats.ranking import differences_from_best

DEFAULT_MEASURES = (FEW_LABELS, TRANSFER_SHARE, DECODER_GAIN)
"""Models are ranked by the first of these that the data and the questions allow."""

NO_COMPARISON = Notice(
    "no-comparison",
    "The models are not ranked. That needs validation recordings, and action-content, transfer or "
    "informative among --questions; a plan must have had them when its codes were made.",
)
_MOSTLY = 0.5
_STEP = re.compile(r"(?:step|iter(?:ation)?)s?[-_=]?(\d+)(k?)", re.IGNORECASE)
_ONLY_NUMBER = re.compile(r"(?:\D*[-_./]|ckpt|checkpoint|epoch=?)?(\d+)(k?)(?:[./]\D*)?")
_OTHER_NUMBERING = re.compile(r"seed|run|fold|version|dim|width|size", re.IGNORECASE)


def step_in_name(name: str) -> int | None:
    """The step in a checkpoint's name, such as ``epoch=1-step=500.ckpt`` or ``lam_400k.pt``."""
    found = _STEP.search(name)
    if not (found or _OTHER_NUMBERING.search(name)):
        found = _ONLY_NUMBER.fullmatch(name)
    return int(found[1]) * (1000 if found[2] else 1) if found else None


def compared_cells(cells: Sequence[Cell]) -> dict[str, Cell]:
    """The models that came trained, by their names in the comparison; none if there is only one."""
    given = [cell for cell in cells if cell.role is Role.GIVEN]
    several_families = len({cell.family for cell in given}) > 1

    def name(cell: Cell) -> str:
        checkpoint = variant_parts(cell.variant).get("checkpoint", cell.variant)
        return "/".join(filter(None, (cell.family * several_families, checkpoint)))

    return {name(cell): cell for cell in given} if len(given) > 1 else {}


def require_measurable(by: str, scorer: Scorer) -> None:
    """Refuse a ``--compare-by`` that this audit will not give, before anything is encoded."""
    if by not in HEADLINES:
        raise unknown_name("measure for --compare-by", by, HEADLINES)
    headline, dataset = HEADLINES[by], scorer.data.dataset
    if headline.needs_actions and dataset.action is None and dataset.label is None:
        known = ", ".join(name for name, one in HEADLINES.items() if not one.needs_actions)
        cause = f"has neither actions nor labels, which --compare-by {by} needs"
        raise InputError(cause, f"Choose one of: {known}.", dataset.name)
    if headline.measure not in scorer.measures:
        needed = next(name for name, one in QUESTIONS.items() if headline.measure in one.measures)
        raise InputError(f"--compare-by {by} is not measured", f"Add {needed} to --questions.")


def _copies_the_state(cell: ScoredCell) -> bool:
    """Whether most of the code is the state, on validation. A smaller leak is ranked as usual."""
    share, cut = (HEADLINES[name].value(cell.scores, "val") for name in (STATE_SHARE, CUT_COPYING))
    return (share or 0) > _MOSTLY or (cut or 0) > leakage.CUT_THRESHOLD


def _passed_over(
    scored: Mapping[str, ScoredCell], headline: Headline, evidence: Evidence
) -> dict[str, str]:
    """The scored models that cannot be best, each with the reason."""
    reasons = {}
    for name, cell in scored.items():
        if degeneracy(evidence, evidence.index.own(Subject.of(cell.key))):
            reasons[name] = "degenerate"
        elif headline.items(cell.scores, "val") is None:
            reasons[name] = "not measured"
    # A copy of the target can win: nothing tells a decoder more, and a pose tells a probe much.
    if headline.higher_is_better and headline.name != TRANSFER_SHARE:
        sound = scored.keys() - reasons.keys()
        copies = {name for name in sound if _copies_the_state(scored[name])}
        if copies != sound:
            reasons |= dict.fromkeys(copies, "copies the state")
    return reasons


def _ranked(
    planned: Mapping[str, Cell],
    scored: Mapping[str, ScoredCell],
    headline: Headline,
    evidence: Evidence,
) -> list[ComparedModel]:
    """One entry a model: the best first, by validation, and then those that cannot be best."""
    resampling = Resampling(
        headline.recordings(evidence.samples()), evidence.settings.bootstrap_draws
    )
    passed_over, entries, on_test = _passed_over(scored, headline, evidence), {}, {}
    for name, cell in planned.items():
        checkpoint = variant_parts(cell.variant).get("checkpoint", "")
        entries[name] = entry = ComparedModel(
            name=name,
            family=cell.family,
            step=cell.step or step_in_name(checkpoint),
            standing=passed_over.get(name, "best" if name in scored else "failed"),
            validation=None,
            test=None,
            interval=None,
            difference=None,
            difference_interval=None,
        )
        if name in scored and headline.items(scores := scored[name].scores) is not None:
            on_test[name] = headline.resampled(scores, resampling)
            entry["validation"], entry["test"] = headline.value(scores, "val"), on_test[name][0]
            entry["interval"] = resampling.effect({"": on_test[name]}).interval()
    sign = 1 if headline.higher_is_better else -1
    eligible = sorted(
        (name for name in on_test if name not in passed_over),
        key=lambda name: -sign * (entries[name]["validation"] or 0),
    )
    if eligible:
        others = {name: on_test[name] for name in eligible[1:]}
        found = differences_from_best(on_test[eligible[0]], others, resampling, sign > 0)
        for name, (difference, interval, standing) in found.items():
            entries[name]["difference"], entries[name]["standing"] = difference, standing
            entries[name]["difference_interval"] = interval
    return [entries[name] for name in dict.fromkeys([*eligible, *entries])]


def compare_models(
    planned: Mapping[str, Cell], evidence: Evidence, data: Prepared, by: str | None
) -> Comparison | None:
    """Rank the models on their first code level; None if no model has the measure.

    Args:
        planned: As ``compared_cells`` gives them. One that is not in ``evidence`` has failed.
        by: The name of a headline number; None for the default.
    """
    by_key = {cell.key._replace(level="").key: cell for cell in evidence.cells}
    keys = {name: data.columns(cell.key).key for name, cell in planned.items()}
    scored = {name: by_key[key] for name, key in keys.items() if key in by_key}
    for headline in (HEADLINES[name] for name in ([by] if by else DEFAULT_MEASURES)):
        if any(headline.items(cell.scores, "val") is not None for cell in scored.values()):
            models = _ranked(planned, scored, headline, evidence)
            best = next((one["name"] for one in models if one["standing"] == "best"), None)
            tied = [one["name"] for one in models if one["standing"] in ("tied", "better on test")]
            return Comparison(
                by=headline.name,
                best=best,
                tied=tied,
                title=headline.title,
                higher_is_better=headline.higher_is_better,
                data=", ".join(filter(None, (data.name, data.variant))),
                best_copies=best is not None and _copies_the_state(scored[best]),
                models=models,
                others=[],
            )
    return None

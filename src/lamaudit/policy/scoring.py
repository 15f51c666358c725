"""The certificate and the action probe of a pretrained arm, by the audit's own measures."""

from __future__ import annotations

from lamaudit.core.store import Entry, Store
from lamaudit.measures.algebra import Algebra
from lamaudit.measures.codes import Measure, distinct_pairs
from lamaudit.measures.collapse import Collapse
from lamaudit.measures.probes import Probe
from lamaudit.measures.samples import Samples
from lamaudit.models.encode import encode, observe_features
from lamaudit.models.network import ReferenceModel
from lamaudit.policy.arms import Arm
from lamaudit.policy.cells import Study
from lamaudit.policy.pretraining import ENCODER, embed_frames
from lamaudit.policy.settings import PolicySettings
from lamaudit.policy.steps import read_frames

_VALIDATION_SHARE = 0.2


def held_out_splits(settings: PolicySettings) -> list[str]:
    """The probe is fitted and tuned on pretraining demonstrations; all scores come from others."""
    tuning = max(1, round(_VALIDATION_SHARE * settings.pretrain_demos))
    fitting = settings.pretrain_demos - tuning
    return ["train"] * fitting + ["val"] * tuning + ["test"] * settings.probe_demos


def score_arm(study: Study, arm: Arm, seed: int, store: Store, device: str) -> Entry:
    """Rows of numbers, from demonstrations that no pretraining loss saw."""
    data, pairings = read_frames(study, store, held_out_splits(study.settings))
    weights = store.read(study.pretrained_key(arm, seed)).arrays
    states = embed_frames(weights, data.images, study.settings, device)
    model = ReferenceModel({k: v for k, v in weights.items() if not k.startswith(ENCODER)})
    queries = Samples(pairings, seed)
    measures: list[Measure] = [Algebra(queries), Probe(queries), Collapse(queries)]
    pairs = distinct_pairs(measure.pairs() for measure in measures)
    (codes,) = encode(model, observe_features(states), pairs).values()
    rows = [row for measure in measures for row in measure.score(codes).rows]
    return Entry(meta={"rows": [row._replace(triple_rule=pairings.rule)._asdict() for row in rows]})

"""One repetition: a fresh world, and the whole succession audit on it."""

from __future__ import annotations

from lamaudit.core.results import Finding
from lamaudit.measures.succession import Succession
from lamaudit.models.encode import encode, observe_features
from lamaudit.models.examples import TrainingRun, training_examples
from lamaudit.models.reference.network import ReferenceModel
from lamaudit.models.reference.scaling import fit_scaling
from lamaudit.models.reference.trainer import train
from lamaudit.models.settings import StackSpec, TrainingSettings
from lamaudit.pairing.pairings import PAIRINGS, Pairings
from lamaudit.pairing.settings import PairingSettings
from lamaudit.questions.succession import FEATURES, succession_finding

from .cases import Case

SEEDS = 6
TINY = TrainingSettings(
    steps=200,
    batch=48,
    learning_rate=0.02,
    hidden_width=32,
    state_width=8,
    code_width=8,
    repair_hinge="triple",
)
WEIGHTS = {"algebra": 0.1, "repair": 1.0}


def audit(case: Case, repetition: int) -> Finding:
    """No two repetitions share a world, a starting point or a pairing realisation."""
    dataset = case.world(seed=repetition, recordings=case.recordings)
    pairings = Pairings(dataset, PairingSettings(swap=case.swap))
    negatives = case.negatives if case.objective == "repair" else None
    runs = [
        TrainingRun(
            seed,
            training_examples(pairings, trained_on, seed, negatives=negatives),
            WEIGHTS[case.objective],
            TINY.repair_margin,
        )
        for trained_on in PAIRINGS
        for seed in range(SEEDS * repetition, SEEDS * (repetition + 1))
    ]
    inputs = fit_scaling(dataset, case.state, TINY.state_width).apply(dataset.features)
    trained = train(StackSpec("additive", case.state, case.objective, TINY), runs, inputs)

    measure = Succession(dataset, pairings.kept.nonzero()[0])
    pairs, observe = measure.pairs(), observe_features(inputs)
    scores = [measure.score(encode(ReferenceModel(one), observe, pairs)[""]) for one in trained]
    twins = [[cell] for cell in scores[SEEDS:]]
    references = {FEATURES: [measure.on_features()]}
    return succession_finding(scores[:SEEDS], twins, references, key={}, subject=case.name)

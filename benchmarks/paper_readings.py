"""Which reading of the paper's model meets the paper's own diagnostics, on validation recordings?

    python benchmarks/paper_readings.py FIRST.npz OTHER.npz ... [--record readings.json]

The paper names a variance hinge and a reconstruction loss, and leaves their form open. A reading
settles that without adding a term. Section IV-B gives the diagnostics, and a reading's miss is the
sum of the logarithms of the factors by which it is outside them:

- the median residual is 1 to 10% of the step with the constraint, and 3 to 24% without;
- it is no larger with the constraint than without;
- the decoder has full rank, with a condition number of at most 22,000;
- the additivity errors on z and on dec(z) are within 27% (the mean miss of the two models).

A reading is out if a state's effective rank is under 8, twice what the report calls collapse.

The rule. On the first data set, with seed 0, try each single change to the plain reading. Combine
the best (or, if all are out, the one with the highest rank) with each change of another choice.
The best two of all these meet the covariance penalty on the other data sets, with seed 1. One
becomes the default if it is never out there, and misses by less than the penalty on the first
set and in the mean of the others; of two such, the one with the lesser mean. No model trains on
destroyed pairings, no fold is computed, and no test recording is read.

Recordings without features are encoded with --encoder pixels.
"""

import argparse
import json
import math
import tempfile
from dataclasses import dataclass, fields, replace
from pathlib import Path

import numpy as np
import torch
from torch.nn.functional import layer_norm

from lamaudit.data.load import load_dataset
from lamaudit.data.settings import DataSettings
from lamaudit.features.extract import with_features
from lamaudit.features.settings import EncoderSettings
from lamaudit.jobs.settings import ExecutionSettings
from lamaudit.measures.content.collapse import effective_rank
from lamaudit.models import losses
from lamaudit.models.examples import TrainingRun, training_examples
from lamaudit.models.reference.loss import Losses
from lamaudit.models.reference.scaling import fit_scaling
from lamaudit.models.reference.stack import Stack
from lamaudit.models.reference.trainer import fit
from lamaudit.models.settings import StackSpec, TrainingSettings
from lamaudit.pairing.pairings import Pairings

LEAST_RANK = 8
RESIDUALS = {"algebra": (0.01, 0.10), "unconstrained": (0.03, 0.24)}
MOST_CONDITION = 2.2e4
APART = 1.27


@dataclass(frozen=True)
class Reading:
    """One way to settle what the paper leaves open. The defaults are the plain reading."""

    hinge: str = "sd under 1"
    stop_gradient: str = "none"
    features: str = "standardised"
    state: str = "as it is"
    reconstruction: str = "mean square"
    constraint: str = "0.1 Eq. (1)"
    covariance_weight: float = 0.0

    def changes(self):
        values = {field: getattr(self, field.name) for field in fields(self)}
        return {field.name: value for field, value in values.items() if value != field.default}

    def __str__(self):
        return "; ".join(f"{name}: {value}" for name, value in self.changes().items()) or "plain"


PENALTY = Reading(covariance_weight=0.04)
CHANGES = {
    "hinge": ("variance under 1", "sd under 0.1", "sd under 1, weight 25"),
    "stop_gradient": ("target", "step"),
    "features": ("raw", "unit length"),
    "state": ("layer norm",),
    "reconstruction": ("summed square", "relative"),
    "constraint": ("1 Eq. (1)", "1 mean square"),
}


def hinge(form, states):
    variance = states.var(dim=-2, correction=0)
    if form == "variance under 1":
        return (1 - variance).relu().mean()
    if form == "sd under 0.1":
        return 0.1 * losses.variance_hinge(10 * states)
    return (25 if form.endswith("25") else 1) * losses.variance_hinge(states)


def reconstruction(reading, decoded, source, target):
    step = target - source
    if reading.stop_gradient != "none":
        step = step.detach() if reading.stop_gradient == "step" else target.detach() - source
    if reading.reconstruction == "relative":
        return ((decoded - step).norm(dim=-1) / step.norm(dim=-1).clamp_min(losses.CLAMP)).mean()
    weight = step.shape[-1] if reading.reconstruction == "summed square" else 1
    return weight * losses.squared_error(decoded, step)


def constraint(form, ab, bc, ac, ba):
    weight, kind = form.split(" ", 1)
    if kind == "mean square":
        return float(weight) * (losses.squared_error(ab + bc, ac) + losses.squared_error(ab, -ba))
    return float(weight) * losses.algebra_loss(ab, bc, ac, ba)


def as_state(reading, embedded):
    return layer_norm(embedded, embedded.shape[-1:]) if reading.state == "layer norm" else embedded


class ReadingLoss:
    """Takes the place of a stack's ``ReferenceLoss``."""

    def __init__(self, reading, stack):
        self.reading, self.network = reading, stack.network
        self.layout, self.code_shares = stack.loss.layout, stack.loss.code_shares

    def __call__(self, states, anchors=None):
        reading, layout = self.reading, self.layout
        columns = as_state(reading, states).unbind(1)
        codes = self.network.relate_pairs(columns, layout.pairs).chunk(len(layout.pairs), dim=1)
        z = {name: codes[at] for name, at in layout.pair_at.items()}
        source, target = (columns[layout.state_at[end]] for end in ("source", "target"))
        decoded = self.network.decode(z["step"], source)
        loss = reconstruction(reading, decoded, source, target) + hinge(reading.hinge, source)
        if reading.covariance_weight:
            loss = loss + reading.covariance_weight * losses.covariance_penalty(source)
        if "ac" in z:
            loss = loss + constraint(reading.constraint, z["ab"], z["bc"], z["ac"], z["ba"])
        return Losses(loss, None)


def read(source):
    """The pairings of a data set."""
    dataset = load_dataset(source, DataSettings())
    if dataset.features is None:
        with tempfile.TemporaryDirectory() as cache:
            encoder = EncoderSettings(encoder="pixels", cache_dir=cache)
            [dataset] = with_features(dataset, encoder, ExecutionSettings(workers=1))
    return Pairings(dataset)


def inputs_of(reading, dataset):
    features = np.asarray(dataset.features, np.float32)
    if reading.features == "standardised":
        return fit_scaling(dataset, "learned", 0).apply(features)
    if reading.features == "unit length":
        return features / np.linalg.norm(features, axis=1, keepdims=True)
    return features


def diagnose(reading, pairings, objective, seed):
    """Train one model on real pairings, and take its diagnostics on the validation triples."""
    inputs = inputs_of(reading, pairings.dataset)
    spec = StackSpec("additive", "learned", objective, TrainingSettings())
    stack = Stack(spec, [TrainingRun(seed, training_examples(pairings, "real", 0))], inputs)
    stack.loss = ReadingLoss(reading, stack)
    fit(stack)
    network, triples = (
        stack.network,
        pairings.triples(pairings.draw("real"), pairings.starts("val")),
    )
    with torch.no_grad():
        a, b, c = (
            as_state(reading, network.embed(torch.tensor(inputs[corner])[None]))
            for corner in (triples.a, triples.b, triples.c)
        )
        codes = [network.relate(*pair) for pair in ((a, b), (b, c), (a, c))]
        decoded = [network.decode(code, a) for code in codes]
        on_z, on_decoded = (losses.additivity_error(*each).median() for each in (codes, decoded))
        return {
            "rank": effective_rank(a[0].numpy()),
            "residual": float(((decoded[0] - b + a).norm(dim=-1) / (b - a).norm(dim=-1)).median()),
            "condition": float(torch.linalg.cond(network.weights["decode.weight"][0].double())),
            "z over dec(z)": float(on_z / on_decoded),
        }


def miss(found):
    """How far a reading's two models are outside the diagnostics; infinite if one collapsed."""

    def over(value, limit):
        return max(0.0, math.log(value / limit))

    if any(one["rank"] < LEAST_RANK for one in found.values()):
        return math.inf
    total = over(found["algebra"]["residual"], found["unconstrained"]["residual"])
    for objective, one in found.items():
        low, high = RESIDUALS[objective]
        total += over(low, one["residual"]) + over(one["residual"], high)
        total += over(one["condition"], MOST_CONDITION)
        total += over(max(one["z over dec(z)"], 1 / one["z over dec(z)"]), APART) / 2
    return total


class Trials:
    """Trains each model once, and keeps its diagnostics in a file, so that a run can resume."""

    def __init__(self, record):
        self.record, self.pairings = record, {}
        self.known = json.loads(record.read_text()) if record.exists() else {}

    def model(self, reading, data, objective, seed):
        if objective == "unconstrained":
            reading = replace(reading, constraint=Reading.constraint)
        key = f"{Path(data).name} | {reading} | {objective} | {seed}"
        if key not in self.known:
            if data not in self.pairings:
                self.pairings[data] = read(data)
            self.known[key] = diagnose(reading, self.pairings[data], objective, seed)
            self.record.write_text(json.dumps(self.known, indent=1))
        return self.known[key]

    def standing(self, reading, data, seed):
        """The miss, then the least rank negated: lower is better. A collapse ends the trial."""
        found = {"unconstrained": self.model(reading, data, "unconstrained", seed)}
        if found["unconstrained"]["rank"] >= LEAST_RANK:
            found["algebra"] = self.model(reading, data, "algebra", seed)
        cells = (
            ", ".join(f"{one[name]:.3g}" for one in found.values())
            for name in found["unconstrained"]
        )
        print("|", " | ".join([Path(data).stem, str(reading), *cells, f"{miss(found):.2f}"]), "|")
        return miss(found), -min(one["rank"] for one in found.values())


def changed(reading):
    """The reading with one more change, in each choice that it leaves plain."""
    free = [name for name in CHANGES if name not in reading.changes()]
    return [replace(reading, **{name: value}) for name in free for value in CHANGES[name]]


def main():
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    parser.add_argument("first")
    parser.add_argument("others", nargs="+")
    parser.add_argument("--record", type=Path, default=Path("readings.json"))
    asked = parser.parse_args()
    torch.set_num_threads(1)
    trials = Trials(asked.record)
    print("Each cell has the unconstrained model, then the constrained one.\n")
    print("| Data | Reading | State's rank | Residual | Condition | z over dec(z) | Miss |")
    print("|---" * 7 + "|")
    to_beat = trials.standing(PENALTY, asked.first, 0)[0]
    tried = {one: trials.standing(one, asked.first, 0) for one in [Reading(), *changed(Reading())]}
    for one in changed(min(tried, key=tried.get)):
        tried[one] = tried.get(one) or trials.standing(one, asked.first, 0)
    finalists = [one for one in sorted(tried, key=tried.get)[:2] if tried[one][0] < to_beat]
    means = {
        one: np.mean([trials.standing(one, data, 1)[0] for data in asked.others])
        for one in ([PENALTY, *finalists] if finalists else [])
    }
    print(f"\nThe default is {min(means, key=means.get, default=PENALTY)}.")


if __name__ == "__main__":
    main()

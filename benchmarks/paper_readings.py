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


def hinge(form, variance):
    if form == "variance under 1":
        return (1 - variance).relu().mean(dim=-1)
    floor, weight = 0.1 if form.endswith("0.1") else 1, 25 if form.endswith("25") else 1
    spread = (variance + losses.VARIANCE_FLOOR * floor**2).sqrt()
    return weight * (floor - spread).relu().mean(dim=-1)


def reconstruction(form, squared_residual, step):
    if form == "relative":
        return (squared_residual.sqrt() / step.norm(dim=-1).clamp_min(losses.CLAMP)).mean(dim=-1)
    return squared_residual.mean(dim=-1) / (1 if form == "summed square" else step.shape[-1])


def constraint(form, ab, bc, ac, ba):
    weight, kind = form.split(" ", 1)
    if kind == "mean square":
        return float(weight) * (losses.squared_error(ab + bc, ac) + losses.squared_error(ab, -ba))
    return float(weight) * losses.algebra_loss(ab, bc, ac, ba)


class ReadingStack(Stack):
    """One model for each reading. They share a seed, and so their first weights and batches."""

    def __init__(self, readings, pairings, objective, seed):
        self.readings = readings
        tables = [torch.tensor(inputs_of(one, pairings.dataset)) for one in readings]
        shared = len({one.features for one in readings}) == 1
        self.tables = torch.stack(tables[:1] if shared else tables)
        run = TrainingRun(seed, training_examples(pairings, "real", 0))
        spec = StackSpec("additive", "learned", objective, TrainingSettings())
        super().__init__(spec, [run] * len(readings), tables[0].numpy())

    def each(self, choice, compute):
        """``compute(form)`` of the whole stack, and of that each model's own form."""
        forms = [getattr(one, choice) for one in self.readings]
        first, *others = dict.fromkeys(forms)
        result = compute(first)
        for other in others:
            own = torch.tensor([form == other for form in forms])
            result = torch.where(own.view(-1, *[1] * (result.ndim - 1)), compute(other), result)
        return result

    def embed(self, states):
        """(K, N, width) every model's embedding of N states, of which each is embedded once."""
        distinct, places = states.unique(return_inverse=True)
        rows = self.tables.index_select(1, distinct).expand(len(self.readings), -1, -1)
        raw = self.network.embed(rows)
        table = self.each(
            "state", lambda form: layer_norm(raw, raw.shape[-1:]) if form == "layer norm" else raw
        )
        offsets = len(distinct) * torch.arange(len(table))[:, None]
        found = table.flatten(0, 1).index_select(0, (places + offsets).flatten())
        return found.view(len(table), len(states), -1)

    def losses(self, batch, /):
        layout, states = self.loss.layout, self._states[batch[0]].T
        columns = self.embed(states.flatten()).chunk(len(states), dim=1)
        codes = self.network.relate_pairs(columns, layout.pairs).chunk(len(layout.pairs), dim=1)
        z = {name: codes[at] for name, at in layout.pair_at.items()}
        source, target = (columns[layout.state_at[end]] for end in ("source", "target"))
        steps = {
            "none": lambda: target - source,
            "target": lambda: target.detach() - source,
            "step": lambda: (target - source).detach(),
        }
        step = self.each("stop_gradient", lambda form: steps[form]())
        squared = (self.network.decode(z["step"], source) - step).square().sum(dim=-1)
        variance = (source - source.mean(dim=1, keepdim=True)).square().mean(dim=1)
        loss = self.each("reconstruction", lambda form: reconstruction(form, squared, step))
        loss = loss + self.each("hinge", lambda form: hinge(form, variance))
        if any(weights := [one.covariance_weight for one in self.readings]):
            loss = loss + torch.tensor(weights) * losses.covariance_penalty(source)
        if "ac" in z:
            sides = [z[side] for side in ("ab", "bc", "ac", "ba")]
            loss = loss + self.each("constraint", lambda form: constraint(form, *sides))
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


def diagnose(readings, pairings, objective, seed):
    """Train a model for each reading on real pairings, and take its diagnostics on validation."""
    stack = ReadingStack(readings, pairings, objective, seed)
    fit(stack)
    network = stack.network
    triples = pairings.triples(pairings.draw("real"), pairings.starts("val"))
    with torch.no_grad():
        a, b, c = (stack.embed(torch.tensor(one)) for one in (triples.a, triples.b, triples.c))
        codes = [network.relate(*pair) for pair in ((a, b), (b, c), (a, c))]
        decoded = [network.decode(code, a) for code in codes]
        on_z, on_decoded = (losses.additivity_error(*each) for each in (codes, decoded))
        residual = (decoded[0] - b + a).norm(dim=-1) / (b - a).norm(dim=-1)
        return [
            {
                "rank": effective_rank(a[at].numpy()),
                "residual": float(residual[at].median()),
                "condition": float(torch.linalg.cond(decoder.double())),
                "z over dec(z)": float(on_z[at].median() / on_decoded[at].median()),
            }
            for at, decoder in enumerate(network.weights["decode.weight"])
        ]


def miss(found):
    """How far a reading's models are outside the diagnostics; infinite if one collapsed."""

    def over(value, limit):
        return max(0.0, math.log(value / limit))

    if any(one["rank"] < LEAST_RANK for one in found.values()):
        return math.inf
    total = 0.0
    if "algebra" in found:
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

    def models(self, readings, data, objective, seed):
        """Each reading's diagnostics. Those that are not known yet train as one stack."""

        def key(reading):
            if objective == "unconstrained":
                reading = replace(reading, constraint=Reading.constraint)
            return f"{Path(data).name} | {reading} | {objective} | {seed}"

        if missing := {key(one): one for one in readings if key(one) not in self.known}:
            if data not in self.pairings:
                self.pairings[data] = read(data)
            found = diagnose(list(missing.values()), self.pairings[data], objective, seed)
            self.known.update(zip(missing, found, strict=True))
            self.record.write_text(json.dumps(self.known, indent=1))
        return {one: self.known[key(one)] for one in readings}

    def standings(self, readings, data, seed, to_beat=math.inf):
        """Each one's miss, then its least rank negated: lower is better.

        The constrained model can only add to a miss, so it is not trained where the other one
        already misses by ``to_beat``.
        """
        without = self.models(readings, data, "unconstrained", seed)
        left = [one for one in readings if miss({"unconstrained": without[one]}) < to_beat]
        constrained, standings = self.models(left, data, "algebra", seed), {}
        for reading in readings:
            found = {"unconstrained": without[reading]}
            found |= {"algebra": constrained[reading]} if reading in left else {}
            cells = (
                ", ".join(f"{one[name]:.3g}" for one in found.values()) for name in without[reading]
            )
            row = [Path(data).stem, str(reading), *cells, f"{miss(found):.2f}"]
            print("|", " | ".join(row), "|", flush=True)
            standings[reading] = miss(found), -min(one["rank"] for one in found.values())
        return standings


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
    tried = trials.standings([PENALTY, Reading(), *changed(Reading())], asked.first, 0)
    to_beat = tried.pop(PENALTY)[0]
    tried |= trials.standings(changed(min(tried, key=tried.get)), asked.first, 0, to_beat)
    finalists = [one for one in sorted(tried, key=tried.get)[:2] if tried[one][0] < to_beat]
    last = [PENALTY, *finalists] if finalists else []
    elsewhere = [trials.standings(last, data, 1) for data in asked.others]
    means = {one: np.mean([found[one][0] for found in elsewhere]) for one in last}
    print(f"\nThe default is {min(means, key=means.get, default=PENALTY)}.")


if __name__ == "__main__":
    main()

"""Choose the default --covariance-weight on validation recordings.

python benchmarks/covariance_weight.py cr5_features.npz pusht_zarr

The rule: take the smallest of 0, 0.04, 0.2 and 1 at which the learned state keeps an effective
rank of at least a quarter of its width, on every data set, in the constrained and the unconstrained
model, for two seeds. The smallest, because the penalty costs reconstruction. No algebraic error and
no test recording is looked at. A weight is given up at its first failure.

Recordings without features are encoded with --encoder pixels.
"""

import argparse
import tempfile
from itertools import product

import numpy as np
import torch

from lamaudit.data.load import load_dataset
from lamaudit.data.settings import DataSettings
from lamaudit.features.extract import with_features
from lamaudit.features.settings import EncoderSettings
from lamaudit.jobs.settings import ExecutionSettings
from lamaudit.measures.content.collapse import effective_rank
from lamaudit.models.examples import TrainingRun, training_examples
from lamaudit.models.reference.network import ReferenceModel
from lamaudit.models.reference.scaling import fit_scaling
from lamaudit.models.reference.trainer import train
from lamaudit.models.settings import StackSpec, TrainingSettings
from lamaudit.pairing.pairings import Pairings

WEIGHTS = (0, 0.04, 0.2, 1)
SEEDS = (0, 1)
LEAST_RANK = TrainingSettings().state_width / 4


def read(source, cache):
    """The pairings of a data set, and its standardised features."""
    dataset = load_dataset(source, DataSettings())
    if dataset.features is None:
        encoder = EncoderSettings(encoder="pixels", cache_dir=cache)
        [dataset] = with_features(dataset, encoder, ExecutionSettings(workers=1))
    return Pairings(dataset), fit_scaling(dataset, "learned", 0).apply(dataset.features)


def validate(pairings, inputs, objective, seed, weight):
    """On validation: the state's effective rank, and the median residual as a share of the step."""
    spec = StackSpec("additive", "learned", objective, TrainingSettings(covariance_weight=weight))
    [weights] = train(spec, [TrainingRun(seed, training_examples(pairings, "real", 0))], inputs)
    model, dataset = ReferenceModel(weights), pairings.dataset
    held_out = dataset.transitions_in("val")
    source, target = (
        torch.tensor(inputs[end[held_out]]) for end in (dataset.source, dataset.target)
    )
    state = model.embed(source)
    step = model.embed(target) - state
    residual = (model.decode(model(source, target), state) - step).norm(dim=1) / step.norm(dim=1)
    return effective_rank(state.numpy()), np.nanmedian(residual.numpy())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="+")
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as cache:
        sets = [read(source, cache) for source in parser.parse_args().data]
    print("| Weight | Data | Objective | Seed | Effective rank | Residual |\n" + "|---" * 6 + "|")
    for weight in WEIGHTS:
        for seed, objective, (pairings, inputs) in product(
            SEEDS, ("algebra", "unconstrained"), sets
        ):
            rank, residual = validate(pairings, inputs, objective, seed, weight)
            row = (weight, pairings.dataset.name, objective, seed, f"{rank:.1f}", f"{residual:.0%}")
            print("|", " | ".join(map(str, row)), "|", flush=True)
            if rank < LEAST_RANK:
                break
        else:
            print(f"The default is {weight}.")
            return
    raise SystemExit("No weight keeps the state from collapsing.")


if __name__ == "__main__":
    main()

"""The probe's time, against scikit-learn's RidgeCV and MLPRegressor on the same problems.

    python benchmarks/probes.py NAME=FEATURES ...

Each problem reads the true action from the source's features and one model's code. A model is a
random network of both frames. scikit-learn gets the same rows, and what suits it best:

- RidgeCV has the probe's penalties, and inputs at the probe's scale.
- MLPRegressor has the probe's layers, its inputs in float32, and ten times its default learning
  rate. It stops on the same validation pairs. Networks are averaged until they come within 0.01
  of the probe's test R^2, up to the probe's three.

Last comes the time of one network's gradient in stacks of several sizes. The probe's stack of three
holds the networks of one regression; larger ones would join those of a model, or of checkpoints.

Both sides' times hold what is done once for a data set. The clock is CPU time on one thread.
"""

import argparse
import time
from collections import Counter
from contextlib import contextmanager
from functools import partial
from timeit import repeat

import numpy as np
from sklearn.decomposition import PCA
from sklearn.linear_model import RidgeCV
from sklearn.metrics import r2_score
from sklearn.neural_network import MLPRegressor

from lamaudit.data.dataset import SPLITS
from lamaudit.data.load import load_dataset
from lamaudit.jobs.devices import one_thread
from lamaudit.measures.content.readings import ProbeData
from lamaudit.measures.fitting.network import MEMBERS, backpropagate, layers_of
from lamaudit.measures.fitting.probe import AXES, Probe
from lamaudit.measures.fitting.ridge import Ridge
from lamaudit.measures.samples import Samples
from lamaudit.pairing.pairings import Pairings

WIDTHS = (16, 32, 64, 256)
TOLERANCE, PATIENCE, MOST_EPOCHS = 0.01, 5, 200


@contextmanager
def timed(seconds, name):
    start = time.process_time()
    yield
    seconds[name] += time.process_time() - start


def model_code(ends, width):
    """The code of each split's (source, target) features, from one hidden layer."""
    rng, (source, target) = np.random.default_rng(width), ends["train"]
    of_step, of_source = rng.normal(0, source.shape[1] ** -0.5, (2, source.shape[1], 256))
    step, centre, out = (target - source).std(), source.mean(axis=0), rng.normal(size=(256, width))
    return {
        split: np.tanh((b - a) / step @ of_step + (a - centre) / (3 * step) @ of_source) @ out
        for split, (a, b) in ends.items()
    }


def score(action, predicted):
    return r2_score(action["test"], predicted, multioutput="variance_weighted")


def ours(source, codes, action, seconds):
    """Yield the ridge's test R^2 and the whole probe's, for each code."""
    with timed(seconds, "ridge"):
        probe, source = Probe(action), Ridge(source)
    for code in codes:
        with timed(seconds, "ridge"):
            inputs = Ridge(code)
            linear = probe.ridge(inputs, source)
        with timed(seconds, "networks"):
            whole = probe.blend(probe.with_networks(linear, source, inputs))
        yield [score(action, guess["test"].mean(axis=0)) for guess in (linear, whole)]


def scaled(rows):
    centre, unit = rows["train"].mean(axis=0), np.sqrt(rows["train"].var(axis=0).sum())
    return {split: (part - centre) / unit for split, part in rows.items()}


def leading(rows):
    axes = PCA(min(AXES, rows["train"].shape[1]), random_state=0).fit(rows["train"])
    return scaled({split: axes.transform(part) for split, part in rows.items()})


def beside(one, other):
    return {split: np.hstack([one[split], other[split]]) for split in SPLITS}


def network(inputs, action, seed):
    """The test predictions of one MLP, from the epoch with the least validation error."""
    x, y = ({at: np.float32(rows) for at, rows in each.items()} for each in (inputs, action))
    fit = MLPRegressor(hidden_layer_sizes=(64, 64), learning_rate_init=0.01, random_state=seed)
    least, idle = np.inf, 0
    for _ in range(MOST_EPOCHS):
        fit.partial_fit(x["train"], y["train"])
        if (error := np.mean((fit.predict(x["val"]) - y["val"]) ** 2)) < least:
            least, idle, best = error, 0, fit.predict(x["test"])
        elif (idle := idle + 1) == PATIENCE:
            break
    return best


def theirs(source, codes, action, goals, seconds):
    """Yield RidgeCV's test R^2, and the best of it and the averaged networks, for each code."""
    with timed(seconds, "networks"):
        source_axes = leading(source)
    penalties = len(action["train"]) * np.geomspace(1e2, 1e-10, 25)
    for code, (_, goal) in zip(codes, goals, strict=True):
        with timed(seconds, "ridge"):
            x = beside(scaled(source), scaled(code))
            linear = RidgeCV(penalties).fit(x["train"], action["train"]).predict(x["test"])
        reached, fits = [score(action, linear)], []
        while max(reached) < goal - TOLERANCE and len(fits) < MEMBERS:
            with timed(seconds, "networks"):
                x = {at: 5 * rows for at, rows in beside(source_axes, leading(code)).items()}
                fits.append(network(x, action, len(fits)))
            mean = np.mean(fits, axis=0)
            reached += [score(action, mean), score(action, (mean + linear) / 2)]
        yield reached[0], max(reached)


def compare(name, path):
    data = ProbeData(Samples(Pairings(load_dataset(path))))
    steps, action = data.steps, data.target.true
    ends = {split: tuple(map(steps.frozen, pairs.T)) for split, pairs in steps.pairs.items()}
    source = {split: a for split, (a, _) in ends.items()}
    codes, own, other = [model_code(ends, width) for width in WIDTHS], Counter(), Counter()
    found = list(ours(source, codes, action, own))
    reached = list(theirs(source, codes, action, found, other))
    cells = [f"{name}, {len(source['train']):,} pairs"]
    for scores, seconds in ((found, own), (reached, other)):
        linear, whole = np.mean(scores, axis=0)
        cells += [
            f"{linear:.2f}, {whole:.2f}",
            f"{seconds['ridge']:.2f} + {seconds['networks']:.2f}",
        ]
    print(f"| {' | '.join(cells)} | {other.total() / own.total():.1f} |", flush=True)


def gradient_microseconds(members, sizes=(65, 64, 64, 32), batch=128):
    """The least time of five tries, for each network of a stack."""
    rng, count = np.random.default_rng(0), int(np.dot(sizes[:-1], sizes[1:]))
    weights, gradients = (
        layers_of(one, sizes) for one in rng.standard_normal((2, members, count), np.float32)
    )
    x, y = (rng.standard_normal((members, batch, sizes[end]), np.float32) for end in (0, -1))
    step, steps = partial(backpropagate, weights, x, y, gradients), 960 // members
    return 1e6 * min(repeat(step, timer=time.process_time, number=steps)) / 960


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", nargs="+", metavar="NAME=FEATURES")
    given = parser.parse_args()
    print("| Data | Probe: R^2 (ridge, whole) | Seconds | scikit-learn: R^2 | Seconds | Ratio |")
    print("|---|--:|--:|--:|--:|--:|")
    with one_thread():
        for each in given.data:
            compare(*each.split("=", 1))
        for members in (1, MEMBERS, 12, 48):
            print(f"In a stack of {members}: {gradient_microseconds(members):.0f} us a network")

"""How often a comparison calls one of several equal models worse, and finds one that is.

    python benchmarks/comparison.py [--repetitions N]

Each repetition draws a new world, and models whose code is the controlled change plus a nuisance of
their own. The nuisances are alike in distribution, and their size varies over recordings. So the
models are equal, but for the last, whose nuisance is twice as large. The product's own measures and
rule are used.
"""

import argparse
from dataclasses import replace

import numpy as np

from lamaudit.audit.comparison import DEFAULT_MEASURES
from lamaudit.data.worlds import simulate
from lamaudit.jobs.devices import one_thread
from lamaudit.measures.headlines import HEADLINES
from lamaudit.measures.references import difference_code
from lamaudit.measures.samples import Samples
from lamaudit.measures.settings import ScoringSettings
from lamaudit.pairing.pairings import Pairings
from lamaudit.stats.bootstrap import Resampling
from lamaudit.stats.ranking import differences_from_best

FRAMES, MODELS = 16, (2, 6)
# The rule's confidence was chosen on the seeds below this one.
FIRST_SEED = 1000


def repetition(seed, recordings):
    """For each measure and number of equal models: whether one of them, and the last, is worse."""
    world, rng = (
        simulate(recordings=recordings, frames=FRAMES, seed=seed),
        np.random.default_rng(seed),
    )
    state = world.controllable
    samples = Samples(Pairings(replace(world.dataset, features=state.astype(np.float32))))
    size = np.repeat(rng.lognormal(0, 0.3, (max(MODELS) + 1, recordings)), FRAMES, axis=1)
    size[-1] *= 2
    seen = state + 0.2 * size[..., None] * rng.standard_normal((len(size), *state.shape))
    for headline in map(HEADLINES.get, DEFAULT_MEASURES):
        measure = headline.measure.build(samples, ScoringSettings())
        scores = [measure.score(difference_code(one, measure.pairs())) for one in seen]
        resampling = Resampling(headline.recordings(samples), 1000)
        on_test = [headline.resampled(one, resampling) for one in scores]
        for models in MODELS:
            worse = []
            for compared in (range(models), [*range(models - 1), -1]):
                best = max(compared, key=lambda at: headline.value(scores[at], "val"))
                others = {at: on_test[at] for at in compared if at != best}
                found = differences_from_best(on_test[best], others, resampling, True)
                worse.append({at for at, one in found.items() if one.standing == "worse"})
            yield (headline.name, models), (bool(worse[0]), -1 in worse[1])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repetitions", type=int, default=300)
    seeds = range(FIRST_SEED, FIRST_SEED + parser.parse_args().repetitions)
    print("| Measure | Test recordings | Models | An equal one is worse | The poor one is worse |")
    print("|---|--:|--:|--:|--:|")
    for recordings in (20, 80):
        with one_thread():
            found = [dict(repetition(seed, recordings)) for seed in seeds]
        for name, models in found[0]:
            false, true = np.mean([one[name, models] for one in found], axis=0)
            print(f"| `{name}` | {recordings // 4} | {models} | {false:.1%} | {true:.1%} |")

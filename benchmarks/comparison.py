"""How often the pick of ``score`` is wrong, on real actions and scenes.

    python benchmarks/comparison.py --cr5 FEATURES --libero RECORDINGS --pusht RECORDINGS

Each repetition draws new splits of the real recordings, and new codes from their true actions, so
that what each code carries is known. Every list of two or three codes is then ranked by the
product's own measures and rule.
"""

import argparse
from collections import defaultdict
from dataclasses import replace
from functools import cache
from itertools import combinations

import numpy as np
from scipy.stats import rankdata
from sklearn.cluster import KMeans

from lamaudit.api.datasets import read_datasets
from lamaudit.audit.picking import DEFAULT_MEASURES, Candidate, pick
from lamaudit.audit.prepare import encoded_datasets
from lamaudit.audit.scoring import MeasureSet
from lamaudit.core.arrays import pair_numbers
from lamaudit.core.settings import resolve
from lamaudit.jobs.devices import one_thread
from lamaudit.measures.codes import Codes
from lamaudit.measures.headlines import HEADLINES
from lamaudit.measures.references import constant_code
from lamaudit.measures.samples import Samples
from lamaudit.measures.targets import probed_actions
from lamaudit.pairing.pairings import Pairings
from lamaudit.sources.settings import MonitorSettings
from lamaudit.stats.bootstrap import Resampling
from lamaudit.stats.ranking import difference_from_best

READING = {"cr5": {}, "libero": {}, "pusht": {"gap": 5, "relative_actions": True}}
SPLITS = {5: (12, 3, 5), 20: (48, 12, 20)}
SHARES = {"plain": 0.9, "noisy": 0.6, "twin": 0.6, "weak": 0.3, "faint": 0.1, "posed": 0.1}
TURNED = {"turned": 0.9, "turned noisy": 0.4}
"""The share of the action's variance in each code. Those that are turned need the scene, and
``posed`` has a copy of the source beside it."""
EMPTY = ("size", "noise", "source", "target")
IDS = {"ids": 0.7}
"""``plain`` as one of 64 ids, which keeps about this share."""
NAMES = (*SHARES, *TURNED, *IDS, *EMPTY)


def is_clearly_worse(one, other):
    """Whether the other code has clearly more of the action, and nothing speaks for this one."""
    share = defaultdict(float, SHARES | TURNED | IDS)
    is_easier = one in SHARES | IDS and other in TURNED and share[one] > 0.1
    return share[other] - share[one] > (0.55 if one in EMPTY else 0.25) and not is_easier


def codes(dataset, pairs, rng):
    """Each code of ``NAMES``. That of an action is zero on still frames, and random on a cut."""
    steps = probed_actions(dataset).reshape(len(dataset.source), -1, len(dataset.action_names))
    action = steps.mean(axis=1, dtype=float)
    action = action[:, action.std(axis=0) > 0]
    action = (action - action.mean(axis=0)) / action.std(axis=0)
    scene = dataset.features - dataset.features.mean(axis=0, dtype=float)
    scene = scene @ np.linalg.eigh(scene.T @ scene)[1][:, :-17:-1]
    angle = 2 * np.pi * rankdata(scene[dataset.source, 0])[:, None] / len(action)

    def noisy(share):
        return np.sqrt(share) * action + np.sqrt(1 - share) * rng.standard_normal(action.shape)

    tables = {name: noisy(share) for name, share in SHARES.items()}
    for name, share in TURNED.items():
        plain = noisy(share)
        tables[name] = np.hstack([np.cos(angle) * plain, np.sin(angle) * plain])
    tables |= {"size": np.linalg.norm(action, axis=1, keepdims=True), "noise": noisy(0)}
    tables["ids"] = np.eye(64)[KMeans(64, n_init=1, random_state=0).fit_predict(tables["plain"])]
    real = {key: at for at, key in enumerate(pair_numbers(dataset.source, dataset.target).tolist())}
    rows = [real.get(key, rng.integers(len(action))) for key in pair_numbers(*pairs.T).tolist()]
    moves = (pairs[:, 0] != pairs[:, 1])[:, None]
    values = {name: table[rows] * moves for name, table in tables.items()}
    values |= {"source": scene[pairs[:, 0]], "target": scene[pairs[:, 1]]}
    pose = scene / np.sqrt(scene.var(axis=0).mean())
    values["posed"] = np.hstack([values["posed"], pose[pairs[:, 0]]])
    return {name: Codes(pairs, values[name], is_tokens=name in IDS) for name in NAMES}


def repetition(dataset, settings, sizes, rng):
    """Yield each kind of error, with whether it was made, for every list that could show it."""
    split = np.full(len(dataset.recordings), "", "<U5")
    split[rng.permutation(len(split))[: sum(sizes)]] = np.repeat(["train", "val", "test"], sizes)
    samples = Samples.of(Pairings(replace(dataset, recording_split=split)), settings.scoring)
    specs = [HEADLINES[name].measure for name in ("action_gain", "state_share")]
    measures = MeasureSet(specs, samples, settings.scoring)

    def scores(code):
        return measures.take({"": code})[0][""]

    @cache
    def resamplings(by):
        return Resampling(HEADLINES[by].recordings(samples), settings.scoring.bootstrap_draws)

    constant, made = scores(constant_code(measures.pairs)), codes(dataset, measures.pairs, rng)
    candidates = {name: Candidate(scores(code), constant) for name, code in made.items()}

    def picked(names):
        return pick({name: candidates[name] for name in names}, DEFAULT_MEASURES[0], resamplings)

    for names in (*combinations(NAMES, 2), *combinations(NAMES, 3)):
        best = picked(names).best
        worse = {one for one in names if any(is_clearly_worse(one, other) for other in names)}
        if worse:
            yield "A clearly worse code is best", best in worse, names
        if {"plain", "noisy", "twin"} & set(names):
            yield "None is best, beside a good plain code", best is None, names
        elif "turned" in names:
            yield "None is best, beside a good turned code", best is None, names
    yield "Noise or the source is best", picked(("noise", "source")).best is not None, ()
    by, _, best = picked(twins := ("noisy", "twin"))
    if best:
        ranked = sorted(twins, key=lambda name: name != best)
        both = [HEADLINES[by].resampled(candidates[at].scores, resamplings(by)) for at in ranked]
        standing = difference_from_best(*both, resamplings(by)).standing
        yield "An equal code is `worse`", standing == "worse", ()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in READING:
        parser.add_argument(f"--{name}")
    parser.add_argument("--repetitions", type=int, default=5)
    parser.add_argument("--seed", type=int, default=4, help="The rule was developed on 0 to 3.")
    given = parser.parse_args()
    for name in (name for name in READING if getattr(given, name)):
        settings = resolve(MonitorSettings, {**READING[name], "workers": 1})
        (read,) = read_datasets([getattr(given, name)], settings)
        (dataset,) = encoded_datasets(read, settings, on_frames=True)
        for tested, sizes in SPLITS.items():
            outcomes, pairs = defaultdict(list), defaultdict(int)
            for number in range(given.repetitions):
                rng = np.random.default_rng([given.seed, tested, number])
                for error, was_made, names in repetition(dataset, settings, sizes, rng):
                    outcomes[error].append(was_made)
                    pairs[names] += was_made and len(names) == 2 and "worse" in error
            print(f"{name}, {tested} test recordings, {given.repetitions} splits")
            for error, made in outcomes.items():
                print(f"  {error}: {sum(made)} of {len(made)} ({np.mean(made):.1%})")
            print("  Pairs ranked wrongly:", {k: n for k, n in pairs.items() if n}, flush=True)


if __name__ == "__main__":
    with one_thread():
        main()

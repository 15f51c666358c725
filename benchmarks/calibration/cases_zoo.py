"""Cases of trained networks, whose truth is a larger fit in scikit-learn.

That fit has a pair at every frame of every recording, and shares no code with the product's probe.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np
from safetensors.torch import load_file, save_file
from sklearn.decomposition import PCA
from sklearn.linear_model import Ridge
from sklearn.neural_network import MLPRegressor

from lamaudit.core.arrays import Floats, Mask
from lamaudit.data.dataset import Dataset

from .case import GIVEN, Case, Encoder, Model, Training, Truth, World
from .cases_codes import FEW, MANY, SIZES
from .models import named
from .worlds import with_transitions
from .zoo import INVERSE, Network, inverse_model, trained

ZOO = "zoo"
_WORLDS = {
    World("20 to 80 recordings", settings=SIZES, recordings=FEW): 12,
    World("up to 200 recordings", settings=SIZES, recordings=MANY): 3,
}


def back_to_back(dense: Dataset) -> Dataset:
    """The transitions that the data has without ``--stride 1``."""
    return with_transitions(dense, dense.start % (dense.end - dense.start) == 0)


def _scaled(rows: Floats) -> Floats:
    centred = rows - rows.mean(axis=0)
    return (centred / (centred.std() or 1)).astype(np.float32)


def _fitted(inputs: Floats, wanted: Floats, test: Mask) -> Floats:
    """An MLP's predictions for every pair, from a fit on those that are not for testing."""
    network = MLPRegressor(
        hidden_layer_sizes=(128, 64), alpha=0.05, learning_rate_init=3e-3, random_state=0
    )
    for _ in range(15):
        network.partial_fit(inputs[~test], wanted[~test])
    return network.predict(inputs)


def _watched(features: Floats, distracted: bool) -> Floats:
    """What a network sees at each state: its frame, or one from a distant recording."""
    return np.roll(features, len(features) // 2, axis=0) if distracted else features


def true_numbers(
    network: Network, distracted: bool, dense: Dataset, pixels: Floats
) -> dict[str, float]:
    """The numbers of the questions by their definitions, on every fifth recording."""
    test, features = dense.recording % 5 == 0, _watched(dense.features, distracted)
    a, b = features[dense.source], features[dense.target]
    found = [network.codes(*ends) for ends in ((a, b), (b, a), (features, features))]
    unit = np.sqrt(found[0].var(axis=0).mean())
    code, backward, stills = ((one - one.mean(axis=0)) / unit for one in found)
    action = _scaled(dense.action / dense.action.std(axis=0))

    def read(*inputs: Floats) -> float:
        errors = (action - _fitted(np.hstack(inputs), action, test))[test]
        return float(1 - np.mean(errors**2) / action[test].var(axis=0).mean())

    def share(one: Floats, other: Floats) -> float:
        return float(np.vdot(one[test], other[test]) / np.vdot(code[test], code[test]))

    left, source = code - _fitted(action, code, test), (pixels, _scaled(stills[dense.source]))
    state = max(
        np.clip(np.vdot(code, still) / np.vdot(still, still), 0, 1) * share(left, still)
        for still in (stills[dense.source], stills[dense.target])
    )
    scene = Ridge(10).fit(a[~test], left[~test]).predict(a)
    return {
        "gain": read(*source, code) - read(*source),
        "alone": read(code),
        "transfer": 1 - share(left, left),
        "state": float(max(state, share(scene, (code + backward) / 2))),
    }


def _truth(is_yes: bool, is_clear: bool) -> Truth:
    right, wrong = ("yes", "no") if is_yes else ("no", "yes")
    return Truth((wrong,), right if is_clear else None)


def truths(gain: float, alone: float, transfer: float, state: float) -> dict[str, Truth]:
    """Each true verdict. It is clear if its numbers are well away from their thresholds."""
    transfers = transfer > 0.5 and state < 0.1 and gain > 0.02 and alone > 0.1
    clearly_does = transfer > 0.65 and state < 0.05 and gain > 0.1 and alone > 0.2
    return {
        "leakage": _truth(state > 0.1, not 0.05 < state < 0.2),
        "action-content": _truth(gain > 0.02, not 0.005 < gain < 0.1),
        "transfer": _truth(transfers, clearly_does or transfer < 0.35 or state > 0.2),
    }


def _networks(dense: Dataset) -> Iterator[tuple[str, Network, tuple[bool, ...], bool]]:
    """Each network's name and form, and whether it watches a distractor in place of the scene."""
    for form in product((True, False), (False, True)):
        for step, network in trained(dense, *form):
            name = f"{'Flattening' if form[0] else 'Pooling'}{', binary' * form[1]}, step {step}"
            yield name, network, form, False
        if not any(form):
            yield f"{name}, on a distractor", network, form, True
    yield "An inverse model", inverse_model(dense), INVERSE, False


def _build(dense: Dataset, folder: Path) -> dict[str, dict]:
    """Train the networks and fit their truths, unless the folder has them."""
    if not (listing := folder / "zoo.json").exists():
        axes = PCA(32, random_state=0).fit(dense.features[::5])
        pixels, found = _scaled(axes.transform(dense.features[dense.source])), {}
        for name, network, form, distracted in _networks(dense):
            save_file(network.state_dict(), folder / f"{name}.safetensors")
            numbers = true_numbers(network, distracted, dense, pixels)
            found[name] = {"form": form, "distracted": distracted, "numbers": numbers}
        listing.write_text(json.dumps(found, indent=1), encoding="utf-8")
    return json.loads(listing.read_text(encoding="utf-8"))


def _encoder(network: Network, distracted: bool) -> Model:
    def model(training: Training) -> Encoder:
        seen = _watched(training.dataset.features, distracted)
        return lambda a, b: network.codes(seen[a], seen[b])

    return model


def zoo_cases(dense: Dataset, folder: Path) -> Iterator[Case]:
    """A case for each checkpoint in each world."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, entry in _build(dense, folder).items():
        network = Network(*entry["form"])
        network.load_state_dict(load_file(folder / f"{name}.safetensors"))
        arms = {GIVEN: named(_encoder(network, entry["distracted"]), name)}
        for world, count in _WORLDS.items():
            yield Case(f"{name}; {world.name}", world, arms, truths(**entry["numbers"]), count, ZOO)

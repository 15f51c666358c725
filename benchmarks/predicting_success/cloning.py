"""From codes to success.

A policy learns to predict a model's code from the simulator's state, on every training transition.
A map, fitted on a few labelled transitions, turns codes into actions: a ridge, or an MLP that also
sees the state. All models train as one stack, from the same weights and on the same batches.
"""

import itertools
import json

import numpy as np
import torch
from torch.nn import functional

from lamaudit.core.hashing import random_stream

from .design import MAPS, NO_CODE, RUNS, TRUE_ACTION
from .models import load_models, training_frames
from .recordings import disc_places, episodes, write

_DRAWS = 8  # Of the labels. Episodes take turns with them.
_POLICY_STEPS, _POLICY_WIDTH, _POLICY_BATCH = 1000, 96, 128
_MAP_STEPS, _MAP_WIDTH = 150, 48
_PENALTIES = 10.0 ** np.arange(-2, 2.1, 0.5)


class Stack:
    """MLPs of one shape. It maps (count, batch, inputs) to (count, batch, outputs)."""

    def __init__(self, count, sizes):
        generator = torch.Generator().manual_seed(0)
        self.layers = []
        for inputs, outputs in itertools.pairwise(sizes):
            weight = torch.randn(inputs, outputs, generator=generator) / inputs**0.5
            parts = (weight.repeat(count, 1, 1), torch.zeros(count, 1, outputs))
            self.layers.append([part.requires_grad_() for part in parts])

    def __call__(self, values):
        for at, (weight, bias) in enumerate(self.layers):
            values = torch.baddbmm(bias, values.relu() if at else values, weight)
        return values

    def fit(self, batch, steps, rate, decay):
        """Minimise squared errors. ``batch()`` gives inputs and targets."""
        parts = list(itertools.chain(*self.layers))
        optimiser = torch.optim.AdamW(parts, weight_decay=decay, fused=True)
        for step in range(steps):
            optimiser.param_groups[0]["lr"] = rate * min(1, 2 * (1 - step / steps))
            inputs, targets = batch()
            optimiser.zero_grad()
            functional.mse_loss(self(inputs), targets, reduction="sum").backward()
            optimiser.step()
        return self


def ridge(codes, actions):
    """Weights and offset, at the penalty with the least leave-one-out error."""
    centre, mean = codes.mean(axis=0), actions.mean(axis=0)
    left, values, right = np.linalg.svd(codes - centre, full_matrices=False)
    along = left.T @ (actions - mean)

    def left_out_error(penalty):
        kept = values**2 / (values**2 + penalty)
        leverage = 1 / len(codes) + left**2 @ kept
        return np.square((actions - mean - left * kept @ along) / (1 - leverage[:, None])).sum()

    weights = right.T * (values / (values**2 + min(_PENALTIES, key=left_out_error))) @ along
    return weights, mean - centre @ weights


def transitions(out, setting, models):
    """The training transitions' states and actions, and each model's flat codes."""
    (frames, episode), training = training_frames(out, setting), episodes(out, setting)[0]
    source, codes = np.flatnonzero(episode[:-1] == episode[1:]), {}
    for name, model in models.items():
        with torch.no_grad():
            code = model(frames[source], frames[source + 1])
        first_level = next(iter(code.values())) if isinstance(code, dict) else code
        codes[name] = first_level.flatten(1).numpy()
    states = np.concatenate([one.states[:-1] for one in training])
    return states, np.concatenate([one.actions[:-1] for one in training]), codes


def _stacked(codes, state_size):
    """(models, n, width) codes, centred, padded with zeros, and with the state's total variance."""
    width, found = max(code.shape[1] for code in codes), []
    for code in codes:
        centred = code.astype(np.float64) - code.mean(axis=0, dtype=np.float64)
        scale = max(np.sqrt(centred.var(axis=0).sum() / state_size), 1e-6)
        found.append(np.pad(centred / scale, ((0, 0), (0, width - code.shape[1]))))
    return torch.tensor(np.stack(found), dtype=torch.float32)


class Policies:
    """For each code, a policy and its maps.

    Args:
        states, actions, codes: As ``transitions`` gives them.
    """

    def __init__(self, states, actions, codes):
        self._centre, self._scale = states.mean(axis=0), np.maximum(states.std(axis=0), 1e-6)
        self._states, self._actions = self._standardised(states), actions
        self._codes = _stacked(codes, states.shape[1])
        count, _, width = self._codes.shape
        rng = random_stream("policy batches")

        def batch():
            rows = rng.integers(len(states), size=_POLICY_BATCH)
            return self._states[rows].expand(count, -1, -1), self._codes[:, rows]

        sizes = (states.shape[1], _POLICY_WIDTH, _POLICY_WIDTH, width)
        self._policy = Stack(count, sizes).fit(batch, _POLICY_STEPS, 6e-3, 0.01)

    def _standardised(self, states):
        return torch.tensor((states - self._centre) / self._scale, dtype=torch.float32)

    def grounded(self, labels, draw):
        """A function from (maps * codes, state) to actions, with one draw of the labels."""
        rows = random_stream("labels", draw).choice(len(self._actions), labels, replace=False)
        codes, actions, count = self._codes[:, rows], self._actions[rows], len(self._codes)
        fits = [ridge(code, actions) for code in codes.double().numpy()]
        weights, offset = map(np.stack, zip(*fits, strict=True))
        inputs = torch.cat([codes, self._states[rows].expand(count, -1, -1)], dim=-1)
        targets = torch.tensor(actions, dtype=torch.float32).expand(count, -1, -1)
        mlp = Stack(count, (inputs.shape[-1], _MAP_WIDTH, _MAP_WIDTH, actions.shape[1]))
        # With so few labels, what is left of a random start would be noise in the action.
        mlp.layers[0][0].data *= 0.1
        mlp.fit(lambda: (inputs, targets), _MAP_STEPS, 5e-3, 1.0)

        @torch.no_grad()
        def act(states):
            states = self._standardised(states).view(len(MAPS), count, -1).transpose(0, 1)
            code = self._policy(states)
            linear = (code[:, :1].numpy() @ weights)[:, 0] + offset
            return np.concatenate([linear, mlp(torch.cat([code, states], dim=-1))[:, 1].numpy()])

        return act

    def solved(self, setting):
        """(maps, codes, episodes) whether each episode was solved."""
        count, found = len(MAPS) * len(self._codes), []
        for draw, numbers in enumerate(np.array_split(range(setting.episodes), _DRAWS)):
            act = self.grounded(setting.labels, draw)
            found += [setting.world.solved(int(number), act, count) for number in numbers]
        return np.stack(found, axis=-1).reshape(len(MAPS), len(self._codes), -1)


def _explained(code, target):
    """The share of the target's variance that a line through the code gives."""
    code, target = (one - one.mean(axis=0) for one in (code.astype(np.float64), target))
    fitted = code @ np.linalg.lstsq(code, target, rcond=1e-5)[0]
    return float(np.square(fitted).sum() / np.square(target).sum())


def clone(out, setting):
    """Store each code's success under each map, and how much it gives of the disc's step."""
    if (path := out / setting.name / "success.json").exists():
        return
    states, actions, codes = transitions(out, setting, load_models(out, setting, RUNS))
    codes |= {NO_CODE: np.zeros_like(actions), TRUE_ACTION: actions}
    rates = Policies(states, actions, list(codes.values())).solved(setting).mean(axis=-1).T
    found = {
        name: dict(zip(MAPS, one, strict=True)) for name, one in zip(codes, rates, strict=True)
    }
    if setting.distractor:
        lengths = [len(one.frames) for one in episodes(out, setting)[0]]
        steps = np.concatenate([np.diff(disc_places(*one), axis=0) for one in enumerate(lengths)])
        for name, code in codes.items():
            found[name] |= {
                "of disc": _explained(code, steps),
                "of action": _explained(code, actions),
            }
    write(path, json.dumps(found, indent=1).encode())

"""The stored steps of a study. Each reads earlier steps from the store, and gives one entry."""

from __future__ import annotations

from contextlib import AbstractContextManager, ExitStack
from dataclasses import asdict

import numpy as np
import torch

from lamaudit.core.errors import InputError
from lamaudit.core.store import Entry, Store
from lamaudit.pairing.pairings import Pairings
from lamaudit.policy.arms import Arm
from lamaudit.policy.cells import Study
from lamaudit.policy.cloning import clone_behaviour, seeded
from lamaudit.policy.demonstrations import Demonstrations
from lamaudit.policy.frames import frame_pairings
from lamaudit.policy.networks.convolutional import ConvolutionalPolicy
from lamaudit.policy.networks.policy import Policy
from lamaudit.policy.networks.transformer import TransformerPolicy
from lamaudit.policy.pretraining import encoder_weights, pretrain
from lamaudit.policy.rollouts import Evaluator, open_evaluator
from lamaudit.policy.transfer import transfer


def read_demonstrations(study: Study, store: Store, task: str, count: int) -> Demonstrations:
    """A task's first ``count`` demonstrations, mapped from the store."""
    entry = store.read(study.demonstrations_key(task), mapped=True)
    return Demonstrations(**entry.arrays).first(count)


def read_frames(study: Study, store: Store, splits: list[str]) -> tuple[Demonstrations, Pairings]:
    """Every task's first demonstrations, one for each of ``splits``, and their pairings."""
    parts = [read_demonstrations(study, store, task, len(splits)) for task in study.tasks]
    data = Demonstrations.join(parts)
    return data, frame_pairings(study.benchmark.name, data, splits * len(parts), study.settings)


def _evaluator(study: Study, task: str) -> AbstractContextManager[Evaluator]:
    settings = study.settings
    count = min(settings.simulators, settings.episodes)
    return open_evaluator(
        study.benchmark, task, count, settings.max_steps, settings.simulator_timeout
    )


def _new_policy(study: Study, store: Store, arm: Arm, seed: int, task: str) -> Policy:
    settings, blind = study.settings, arm.objective == "no-images"
    data = read_demonstrations(study, store, task, settings.demos)
    with seeded(torch.device("cpu"), "policy", seed):
        if settings.policy == "convolutional":
            return ConvolutionalPolicy(data, settings.chunk, blind)
        return TransformerPolicy(
            torch.tensor(store.read(study.instruction_key(task)).arrays["embedding"]),
            0 if blind else data.cameras,
            data.image_size,
            getattr(study.benchmark, "proprio_parts", data.proprio.shape[1:]),
            data.actions.shape[1],
        )


def demonstrate(study: Study, task: str, store: Store, device: str) -> Entry:
    count = study.demonstration_count
    return Entry(
        vars(Demonstrations.gather(study.benchmark.demonstrations(task, count), count, task))
    )


def try_simulator(study: Study, task: str, store: Store, device: str) -> Entry:
    """Check that the simulator shows what the demonstrations show, and roll out its expert."""
    data = read_demonstrations(study, store, task, 1)
    with _evaluator(study, task) as evaluator:
        images, proprio = map(np.asarray, evaluator.look(study.episodes[-1]))
        shown = f"{images.dtype} images {images.shape} and proprio {proprio.shape}"
        taught = f"uint8 images {data.images.shape[1:]} and proprio {data.proprio.shape[1:]}"
        if shown != taught:
            cause = f"the simulator gives {shown}, but the demonstrations have {taught}"
            raise InputError(cause, "Make the two agree.", task)
        return Entry(vars(evaluator.run(None, study.episodes)) if evaluator.has_expert else {})


def pretrain_arm(study: Study, arm: Arm, seed: int, store: Store, device: str) -> Entry:
    settings = study.settings
    data, pairings = read_frames(study, store, ["train"] * settings.pretrain_demos)
    return Entry(pretrain(pairings, data.images, arm, seed, settings, device))


def fine_tune(study: Study, arm: Arm, seed: int, task: str, store: Store, device: str) -> Entry:
    settings, policy, record = study.settings, _new_policy(study, store, arm, seed, task), None
    if arm.pretrained:
        weights = encoder_weights(store.read(study.pretrained_key(arm, seed)).arrays)
        record = asdict(transfer(weights, policy.backbones()))
    elif arm.objective == "given":
        weights = {name: torch.tensor(w) for name, w in study.backbones[arm.variant].items()}
        record = asdict(transfer(weights, policy.backbones()))
    data = read_demonstrations(study, store, task, settings.demos)
    with ExitStack() as stack:
        selecting = settings.checkpoint == "best-rollouts"
        evaluator = stack.enter_context(_evaluator(study, task)) if selecting else None

        def success(epoch: int) -> float:
            assert evaluator is not None
            tried = range(settings.first_episode, settings.first_episode + settings.select_episodes)
            return float(evaluator.run(policy, tried, seed, "epoch", epoch).success.mean())

        policy.to(device)
        history = clone_behaviour(policy, data, settings, seed, success if selecting else None)
    arrays = {name: tensor.cpu().numpy() for name, tensor in policy.state_dict().items()}
    return Entry(arrays, {"transfer": record, **asdict(history)})


def roll_out(study: Study, arm: Arm, seed: int, task: str, store: Store, device: str) -> Entry:
    tuned = store.read(study.policy_key(arm, seed, task))
    policy = _new_policy(study, store, arm, seed, task)
    policy.load_state_dict({name: torch.tensor(values) for name, values in tuned.arrays.items()})
    with _evaluator(study, task) as evaluator:
        # The training record comes along, so that results need not read the large weights.
        return Entry(vars(evaluator.run(policy.to(device), study.episodes, seed)), tuned.meta)

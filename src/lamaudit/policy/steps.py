"""The stored steps of a study. Each reads earlier steps from the store, and gives one entry."""

from __future__ import annotations

from contextlib import AbstractContextManager, ExitStack
from dataclasses import asdict

import numpy as np
import torch

from lamaudit.audit.scoring import MeasureSet
from lamaudit.core.arrays import Floats, Indices
from lamaudit.core.errors import InputError, require
from lamaudit.core.hashing import random_stream
from lamaudit.core.results import Role
from lamaudit.core.storage.store import Entry, Store
from lamaudit.data.dataset import Dataset
from lamaudit.measures.algebra.errors import ALGEBRA
from lamaudit.measures.content.collapse import COLLAPSE
from lamaudit.measures.content.probes import PROBE
from lamaudit.measures.samples import Samples
from lamaudit.measures.settings import ScoringSettings
from lamaudit.models.encode import encode, observe_features
from lamaudit.models.reference.network import ReferenceModel
from lamaudit.pairing.pairings import Pairings
from lamaudit.policy.arms import BLIND, CODES, FEW_LABELS, PolicyArm
from lamaudit.policy.cloning import clone_behaviour
from lamaudit.policy.code_map import CodeMap, fit_map
from lamaudit.policy.demonstrations import Demonstrations, frame_pairings, transitions
from lamaudit.policy.networks.backbones import transfer
from lamaudit.policy.networks.code_policy import CodePolicy
from lamaudit.policy.networks.convolutional import ConvolutionalPolicy
from lamaudit.policy.networks.policy import Policy
from lamaudit.policy.networks.transformer import LANGUAGE_WIDTH, TransformerPolicy
from lamaudit.policy.pretraining import ENCODER, embed_frames, encoder_weights, pretrain
from lamaudit.policy.rollouts import Evaluator, open_evaluator
from lamaudit.policy.settings import PolicySettings
from lamaudit.policy.study import Study
from lamaudit.policy.training import drawing_from

_VALIDATION_SHARE = 0.2


def stored_demonstrations(study: Study, store: Store, task: str, count: int) -> Demonstrations:
    """A task's first ``count`` demonstrations, mapped from the store."""
    entry = store.read(study.demonstrations_key(task), mapped=True)
    return Demonstrations(**entry.arrays).first(count)


def read_frames(study: Study, store: Store, splits: list[str]) -> tuple[Demonstrations, Pairings]:
    """Every task's first demonstrations, one for each of ``splits``, and their pairings."""
    parts = [stored_demonstrations(study, store, task, len(splits)) for task in study.tasks]
    data = Demonstrations.join(parts)
    name, after = study.benchmark.name, study.observes_after_action
    return data, frame_pairings(name, data, splits * len(parts), study.settings.pretraining, after)


def _evaluator(study: Study, task: str, device: str) -> AbstractContextManager[Evaluator]:
    settings = study.settings
    count = min(settings.rollouts.simulators, settings.rollouts.episodes)
    return open_evaluator(
        study.benchmark,
        task,
        count,
        settings.rollouts.max_steps,
        settings.rollouts.simulator_timeout,
        device,
    )


def labelled(
    study: Study, data: Demonstrations, task: str, seed: int
) -> tuple[Dataset, Indices, Floats]:
    """A task's transitions, those that a seed labels, and their (labels, gap, A) actions."""
    settings, splits = study.settings, ["train"] * len(data.lengths)
    every = transitions(task, data, splits, settings.pretraining.gap, study.observes_after_action)
    if settings.labelling.labels > (count := len(every.source)):
        cause = f"has {count:,} transitions, and {settings.labelling.labels:,} are to have labels"
        raise InputError(cause, "Lower --labels, or raise --demos.", task)
    chosen = random_stream("labels", seed).permutation(count)[: settings.labelling.labels]
    assert every.action is not None
    return (
        every,
        chosen,
        every.action[chosen].reshape(settings.labelling.labels, settings.pretraining.gap, -1),
    )


def labels_map(
    study: Study, data: Demonstrations, codes: Floats, task: str, seed: int
) -> tuple[Dataset, Indices, CodeMap]:
    """A task's transitions, those that a seed labels, and its map from their codes to actions."""
    every, chosen, actions = labelled(study, data, task, seed)
    actions = actions[:, : study.settings.actions_a_frame]
    is_linear = study.settings.labelling.code_map == "linear"
    proprio = data.proprio[every.source]
    return every, chosen, fit_map(codes, proprio, chosen, actions, is_linear)


def _new_policy(
    study: Study, store: Store, arm: PolicyArm, seed: int, task: str
) -> tuple[Policy, Demonstrations]:
    """An arm's policy before cloning, and what it is cloned from."""
    settings, gap = study.settings, study.settings.pretraining.gap
    data = stored_demonstrations(study, store, task, settings.cloning.demos)
    if arm.objective == CODES:
        targets = store.read(study.targets_key(arm, task)).arrays["targets"]
        every, _, to_actions = labels_map(study, data, targets, task, seed)
        data = data.at(every.source, targets, data.lengths[data.lengths > gap] - gap)
        return CodePolicy(_network(study, store, data, arm, seed, task), to_actions), data
    if arm == FEW_LABELS:
        # Each label becomes a short demonstration, so that all of its actions are learned from.
        every, chosen, actions = labelled(study, data, task, seed)
        steps = (every.source[chosen, None] + np.arange(gap)).ravel()
        data = data.at(steps, actions.reshape(len(steps), -1), np.full(len(chosen), gap))
    return _network(study, store, data, arm, seed, task), data


def _network(
    study: Study, store: Store, data: Demonstrations, arm: PolicyArm, seed: int, task: str
) -> Policy:
    blind, of_codes = arm == BLIND, arm.objective == CODES
    with drawing_from("policy", seed):
        if study.settings.cloning.policy == "convolutional":
            return ConvolutionalPolicy(
                data, 1 if of_codes else study.settings.cloning.chunk, blind, of_codes
            )
        return TransformerPolicy(
            torch.tensor(store.read(study.instruction_key(task)).arrays["embedding"]),
            0 if blind else data.cameras,
            data.image_size,
            getattr(study.benchmark, "proprio_parts", data.proprio.shape[1:]),
            data.actions.shape[1],
        )


def demonstrate(study: Study, task: str, store: Store, device: str) -> Entry:
    """Record or read the demonstrations of a task, and check them."""
    count = study.demonstration_count
    return Entry(
        vars(Demonstrations.gather(study.benchmark.demonstrations(task, count), count, task))
    )


def try_simulator(study: Study, task: str, store: Store, device: str) -> Entry:
    """Check that the simulator shows what the demonstrations show, and roll out its expert."""
    data = stored_demonstrations(study, store, task, 1)
    with _evaluator(study, task, device) as evaluator:
        images, proprio = map(np.asarray, evaluator.look(study.episodes[-1]))
        shown = f"{images.dtype} images {images.shape} and proprio {proprio.shape}"
        taught = f"uint8 images {data.images.shape[1:]} and proprio {data.proprio.shape[1:]}"
        if shown != taught:
            cause = f"the simulator gives {shown}, but the demonstrations have {taught}"
            raise InputError(cause, "Make the two agree.", task)
        return Entry(vars(evaluator.run(None, study.episodes)) if evaluator.has_expert else {})


def pretrain_arm(study: Study, arm: PolicyArm, seed: int, store: Store, device: str) -> Entry:
    """The weights of an arm's encoder and latent action model."""
    settings = study.settings
    data, pairings = read_frames(study, store, ["train"] * settings.pretraining.pretrain_demos)
    return Entry(pretrain(pairings, data.images, arm, seed, settings, device))


def fine_tune(
    study: Study, arm: PolicyArm, seed: int, task: str, store: Store, device: str
) -> Entry:
    """A policy's weights, with the record of its transfer and its training."""
    settings, record, weights = study.settings, None, None
    policy, data = _new_policy(study, store, arm, seed, task)
    if arm.pretrained:
        weights = encoder_weights(store.read(study.pretrained_key(arm, seed)).arrays)
    elif arm.role is Role.GIVEN:
        weights = {name: torch.tensor(w) for name, w in study.backbones[arm.variant].items()}
    if weights:
        record = asdict(transfer(weights, policy.backbones()))
        if settings.pretraining.backbone_transfer == "whole":
            policy.leave_features_unchanged()
    # Every arm takes as many steps, however few examples it has.
    windows = len(stored_demonstrations(study, store, task, settings.cloning.demos).actions)
    with ExitStack() as stack:
        selecting = settings.cloning.keep_epoch == "best-rollouts"
        evaluator = stack.enter_context(_evaluator(study, task, device)) if selecting else None

        def success(epoch: int) -> float:
            assert evaluator is not None
            tried = range(
                settings.rollouts.first_episode,
                settings.rollouts.first_episode + settings.cloning.select_episodes,
            )
            return float(evaluator.run(policy, tried, seed, "epoch", epoch).success.mean())

        policy.to(device)
        history = clone_behaviour(
            policy, data, settings, seed, success if selecting else None, windows
        )
    arrays = {name: tensor.cpu().numpy() for name, tensor in policy.state_dict().items()}
    return Entry(arrays, {"transfer": record, **asdict(history)})


def roll_out(
    study: Study, arm: PolicyArm, seed: int, task: str, store: Store, device: str
) -> Entry:
    """The success of a fine-tuned policy in each evaluation episode."""
    tuned = store.read(study.policy_key(arm, seed, task))
    policy, _ = _new_policy(study, store, arm, seed, task)
    policy.load_state_dict({name: torch.tensor(tuned.arrays[name]) for name in policy.state_dict()})
    with _evaluator(study, task, device) as evaluator:
        # The training record comes along, so that results need not read the large weights.
        return Entry(vars(evaluator.run(policy.to(device), study.episodes, seed)), tuned.meta)


def held_out_splits(settings: PolicySettings) -> list[str]:
    """The probe is fitted and tuned on pretraining demonstrations; all scores come from others."""
    tuning = max(1, round(_VALIDATION_SHARE * settings.pretraining.pretrain_demos))
    fitting = settings.pretraining.pretrain_demos - tuning
    return ["train"] * fitting + ["val"] * tuning + ["test"] * settings.probe_demos


def score_arm(study: Study, arm: PolicyArm, seed: int, store: Store, device: str) -> Entry:
    """The errors and the action probe, on demonstrations that no pretraining loss saw."""
    data, pairings = read_frames(study, store, held_out_splits(study.settings))
    weights = store.read(study.pretrained_key(arm, seed)).arrays
    states = embed_frames(weights, data.images, study.settings, device)
    model = ReferenceModel({k: v for k, v in weights.items() if not k.startswith(ENCODER)})
    samples = Samples(pairings, seed)
    measures = MeasureSet((ALGEBRA, PROBE, COLLAPSE), samples, ScoringSettings())
    levels, _ = measures.take(encode(model, observe_features(states), measures.pairs))
    (scores,) = levels.values()
    arrays = {}
    if (explained := scores.items.get("action_r2_code")) is not None:
        sources = pairings.dataset.source[samples.transitions("test")]
        arrays["action_r2_code"] = ratio_by_group(
            explained, pairings.dataset.state_recording[sources]
        )
    rows = [row._replace(triple_rule=pairings.rule)._asdict() for row in scores.rows]
    return Entry(arrays, {"rows": rows})


def ratio_by_group(parts: Floats, group: Indices) -> Floats:
    """(groups,) values whose mean is a ratio of sums, and whose spread gives its standard error.

    This is the delta method: the ratio R, plus each group's (top - R bottom) / mean bottom.

    Args:
        parts: (2, n) each item's numerator and denominator.
        group: (n,) the group of each item.
    """
    numbers = np.unique(group, return_inverse=True)[1]
    top, bottom = (np.bincount(numbers, part) for part in parts)
    ratio = top.sum() / bottom.sum()
    return np.asarray(ratio + (top - ratio * bottom) / bottom.mean())


def embed_instruction(text: str, model_name: str) -> Floats:
    """(768,) BERT's pooled output."""
    transformers = require("transformers", "encoders")
    remedy = "Give --language-model a folder that holds bert-base-cased, or allow its download."
    try:
        tokeniser = transformers.AutoTokenizer.from_pretrained(model_name)
        model = transformers.BertModel.from_pretrained(model_name, use_safetensors=True).eval()
    except (OSError, ValueError) as error:
        cause = f"cannot be loaded ({str(error).splitlines()[0]})"
        raise InputError(cause, remedy, model_name) from error
    with torch.no_grad():
        pooled: Floats = model(**tokeniser(text, return_tensors="pt")).pooler_output[0].numpy()
    if len(pooled) != LANGUAGE_WIDTH:
        raise InputError(f"has width {len(pooled)}, not {LANGUAGE_WIDTH}", remedy, model_name)
    return pooled

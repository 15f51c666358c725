import numpy as np
import pytest
import torch
from support.reaching import demonstrations

from lamaudit.core.errors import InputError
from lamaudit.models.examples import TrainingExamples, TrainingRun
from lamaudit.models.reference.loss import ReferenceLoss
from lamaudit.models.reference.network import StackedNetwork, initial_weights
from lamaudit.models.settings import StackSpec
from lamaudit.policy.benchmarks.libero import read_demonstrations, write_demonstrations
from lamaudit.policy.benchmarks.protocol import Demonstration
from lamaudit.policy.cloning import clone_behaviour, rate_share
from lamaudit.policy.demonstrations import Demonstrations, frame_pairings
from lamaudit.policy.networks.convolutional import ConvolutionalPolicy
from lamaudit.policy.settings import PolicySettings


def test_the_learning_rate_follows_torchs_cosine():
    optimiser = torch.optim.SGD([torch.zeros(1)], 1e-4)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, 50, eta_min=1e-5)
    for epoch in range(50):
        assert 1e-4 * rate_share(epoch, 50) == pytest.approx(schedule.get_last_lr()[0])
        optimiser.step()
        schedule.step()


def test_selection_keeps_the_earliest_best_checkpoint():
    data, seen = demonstrations(2), {}
    policy = ConvolutionalPolicy(data, 2, blind=True)

    def success(epoch):
        seen[epoch] = policy.head[0].weight.detach().clone()
        return {0: 0.1, 2: 0.6, 4: 0.6, 5: 0.3}[epoch]

    state = torch.get_rng_state()
    history = clone_behaviour(policy, data, PolicySettings(epochs=5, select_every=2), 0, success)
    assert (history.kept_epoch, list(seen), len(history.losses)) == (2, [0, 2, 4, 5], 5)
    assert torch.equal(policy.head[0].weight, seen[2])
    assert not torch.equal(seen[2], seen[4])
    assert torch.equal(state, torch.get_rng_state())


def test_windows_and_transitions_stay_within_a_demonstration():
    data = demonstrations(3)
    end = data.lengths[0] - 1
    assert data.windows(3)[end - 1 : end + 2].tolist() == [
        [end - 1, end, end],
        [end, end, end],
        [end + 1, end + 2, end + 3],
    ]
    pairings = frame_pairings("toy", data, ["train"] * 3, PolicySettings(gap=4).pretraining)
    dataset = pairings.dataset
    moved = data.proprio[dataset.target] - data.proprio[dataset.source]
    assert moved == pytest.approx(0.06 * dataset.action.reshape(-1, 4, 2).sum(1), abs=1e-6)
    triples = pairings.triples(dataset.target, pairings.starts())
    assert set(triples.b - triples.a) == set(triples.c - triples.b) == {4}
    assert np.array_equal(dataset.state_recording[triples.a], dataset.state_recording[triples.c])


@pytest.mark.parametrize("objective", ["unconstrained", "algebra", "repair", "algebra+anchor"])
def test_the_pretraining_loss_is_the_papers(objective):
    settings, rng = PolicySettings(batch=8, anchor_weight=0.7).pretraining, np.random.default_rng(0)
    drawn = initial_weights("additive", "fixed", 5, 3, 0, settings)
    network = StackedNetwork({name: torch.tensor(w[None]).double() for name, w in drawn.items()})
    table, numbers = rng.normal(0, 0.5, (64, 5)), np.arange(64).reshape(8, 8)
    examples = TrainingExamples(np.arange(8), *np.split(numbers, [2, 5], axis=1))
    pair, triple, negative = np.split(table[numbers][None], [2, 5], axis=2)
    actions = rng.standard_normal((8, 3))

    def code(states, first, second):
        return network.relate(*torch.tensor(states[:, :, [first, second]]).unbind(2))[0].numpy()

    def error(states):
        ab, bc, ac, ba = (code(states, *ends) for ends in ((0, 1), (1, 2), (0, 2), (1, 0)))
        size = lambda z: np.linalg.norm(z, axis=1)  # noqa: E731
        return np.mean(size(ac - ab - bc) / size(ac) + size(ab + ba) / size(ab))

    source, target, step = pair[0, :, 0], pair[0, :, 1], code(pair, 0, 1)
    expected = np.mean((source + step @ drawn["decode.weight"] - target) ** 2)
    expected += np.mean(1 - np.sqrt(source.var(0) + 1e-4))
    expected += 0.04 * np.sum(np.cov(source.T)[~np.eye(5, dtype=bool)] ** 2) / 5
    expected += 0.1 * error(triple) * (objective != "unconstrained")
    expected += 0.1 * (9 - error(negative)) * (objective == "repair")
    if anchored := "anchor" in objective:
        predicted = step @ drawn["anchor.weight"] + drawn["anchor.bias"]
        expected += 0.7 * np.mean((predicted - actions) ** 2)
    spec = StackSpec("additive", "learned", objective, settings)
    loss = ReferenceLoss(network, spec, [TrainingRun(0, examples, repair_margin=9.0)])
    states = torch.tensor(table[loss.layout.states.T][None])
    given = torch.tensor(actions[None]) if anchored else None
    assert loss(states, given).loss.item() == pytest.approx(expected)


def random_demonstration(steps, rng):
    images = rng.integers(0, 256, (steps, 2, 4, 4, 3), np.uint8)
    return Demonstration(images, rng.standard_normal((steps, 9)), rng.uniform(-1, 1, (steps, 7)))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda one: one._replace(images=one.images / 255), "not uint8"),
        (lambda one: one._replace(actions=one.actions[1:]), "3 frames, 3 states and 2 actions"),
        (lambda one: one._replace(actions=one.actions * 9), "outside -1..1"),
        (lambda one: one._replace(proprio=one.proprio * np.nan), "not finite"),
        (lambda one: one._replace(proprio=one.proprio[:, 1:]), "shapes differ"),
    ],
)
def test_a_bad_demonstration_is_named(change, message):
    good = random_demonstration(3, np.random.default_rng(0))
    with pytest.raises(InputError, match=f"stack, demonstration 1: .*{message}"):
        Demonstrations.gather([good, change(good)], 2, "stack")


def test_liberos_files_are_read_in_number_order_and_upright(tmp_path):
    import h5py

    path, rng = tmp_path / "task_demo.hdf5", np.random.default_rng(0)
    written = [random_demonstration(steps, rng) for steps in range(1, 13)]
    write_demonstrations(path, written)
    with h5py.File(path) as file:
        stored = file["data/demo_10/obs"]
        assert np.array_equal(stored["eye_in_hand_rgb"][0, 0], written[10].images[0, 1, -1])
        assert np.array_equal(stored["gripper_states"], written[10].proprio[:, 7:])
    for found, expected in zip(read_demonstrations(path, 11), written[:11], strict=True):
        assert all(map(np.array_equal, found, expected))
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(InputError, match="not a complete file"):
        list(read_demonstrations(path, 1))

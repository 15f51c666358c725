"""Models that take frames from before the source."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from support.own_models import numbers, value, warning_codes, world

import lamaudit
from lamaudit.data.worlds import sequences_dataset, simulate
from lamaudit.measures.succession.win_rates import Succession
from lamaudit.models.observations import observations
from lamaudit.pairing.context import Timeline
from lamaudit.sources.encoding import PairEncoder

pytestmark = pytest.mark.usefixtures("no_rendering")

QUICK = {"questions": ["certificate"], "max_triples": 30, "workers": 1}


def with_context(frames, function):
    function.context = frames
    return function


def surprise(source, target, context):
    return torch.tanh(target - 2 * source + context[:, -1]) + context[:, 0] / 7


surprise.context = 2


def test_each_kind_of_pair_gets_the_documented_context():
    timeline, names = Timeline(sequences_dataset("two", np.zeros((2, 7, 1)))), "abcdefgxyz"
    expected = {"de": "bc", "df": "bc", "dd": "bc", "dx": "bc", "zd": "xy", "ed": "gf"}
    expected |= {"ec": "gf", "bc": "aa", "ab": "aa", "gf": "gg", "fe": "gg", "xy": "xx"}
    source, target = np.array([[names.index(end) for end in pair] for pair in expected]).T
    found = ["".join(names[state] for state in row) for row in timeline.context(source, target, 2)]
    assert found == list(expected.values())


def windows(starts, gap):
    frames, places = np.unique([starts, starts + gap], return_inverse=True)
    source, target = places.reshape(2, -1)
    tables = {"source": source, "target": target, "start": 1.0 * starts, "end": 1.0 * starts + gap}
    states = {"state_recording": np.zeros(len(frames), int), "state_frame": frames}
    return replace(sequences_dataset("one", np.zeros((1, 2, 1))), **tables, **states)


def test_the_sampler_gives_the_audits_context_in_sliding_windows():
    timeline = Timeline(windows(np.arange(27), gap=3))
    source, target = np.mgrid[:30:3, :30].reshape(2, -1)
    sampled = [
        lamaudit.context_frames(*pair, 3, length=30, context=3)
        for pair in zip(source, target, strict=True)
    ]
    assert timeline.context(source, target, 3).tolist() == sampled
    assert timeline.uneven_share() == 0


def test_transitions_that_do_not_chain_take_the_nearest_earlier_state():
    timeline = Timeline(data := windows(np.arange(0, 50, 10), gap=3))
    forward, back = timeline.context(np.array([4, 5]), np.array([5, 4]), 1)
    assert data.state_frame[[4, 5, *forward, *back]].tolist() == [20, 23, 13, 30]
    assert timeline.uneven_share() == pytest.approx(4 / 5)


def distances(frame, context):
    return (frame[:, None] - context).norm(dim=-1)


LEAKS = {
    "the target is in the context": lambda a, b, context: 1.0 * (distances(b, context) == 0),
    "the target is near the context": lambda a, b, context: distances(b, context),
    "the context is padding": lambda a, b, context: 1.0 * (distances(a, context) == 0),
    "the context is far from the source": lambda a, b, context: distances(a, context),
}


@pytest.fixture(scope="module")
def random_walk():
    dataset = simulate(recordings=160, frames=24, controllable=2, nuisance=0).dataset
    return dataset, Succession(dataset)


def win_rates(dataset, measure, model):
    (codes,) = PairEncoder(model, observations(dataset, None)[0])(measure.pairs()).values()
    return {row.measure: row.value for row in measure.score(codes).rows}


@pytest.mark.parametrize("leak", LEAKS)
def test_the_context_gives_nothing_away_where_there_is_nothing_to_know(random_walk, leak):
    found = win_rates(*random_walk, with_context(3, LEAKS[leak]))
    for task in ("succession", "direction"):
        for probe in ("linear", "mlp"):
            assert found[f"{task}_{probe}"] == pytest.approx(0.5, abs=0.06), (task, probe)


def test_a_code_that_ignores_the_target_ties_on_adjacency_under_an_arrow_of_time():
    dataset = simulate("controlled", recordings=60, nuisance=0).dataset
    model = with_context(1, lambda a, b, context: (context[:, 0, :, None] * a[:, None]).flatten(1))
    found = win_rates(dataset, Succession(dataset), model)
    assert found["succession_linear"] == found["succession_mlp"] == 0.5


def test_momentum_is_found_with_context_alone():
    speed = np.random.default_rng(0).normal(size=(60, 24, 3)).cumsum(axis=1)
    dataset = sequences_dataset("momentum", np.sin(np.arange(24)[:, None] + speed / 5))
    model = with_context(1, lambda a, b, context: (b + context[:, 0] - 1.08 * a).abs())
    assert win_rates(dataset, Succession(dataset), model)["succession_linear"] > 0.8


def test_score_and_both_ways_through_a_plan_agree(tmp_path):
    data = world()
    scored = lamaudit.score(data, model=surprise, out=tmp_path / "a", clip_length=3, **QUICK)
    assert value(scored, "context_frames") == 2
    (unused,) = (one.message for one in scored.warnings if one.code == "unused-settings")
    assert "--clip-length had no effect" in unused
    assert "context" in warning_codes(scored)

    plan = lamaudit.plan(data, out=tmp_path / "b", queries_only=True, context=2, **QUICK)
    cell = plan.cell("given")
    saved = cell.encode(surprise)
    assert numbers(lamaudit.collect(plan.folder, workers=1)) == pytest.approx(numbers(scored))

    saved.unlink()
    queries = np.loadtxt(plan.folder / cell.queries, int, delimiter=",", skiprows=1)
    assert np.array_equal(queries[:, 2:], cell.context)
    rows = torch.tensor(np.load(plan.folder / "features.npy")[queries])
    np.save(plan.folder / cell.codes[""], surprise(rows[:, 0], rows[:, 1], rows[:, 2:]).numpy())
    assert numbers(lamaudit.collect(plan.folder, workers=1)) == pytest.approx(numbers(scored))
    with pytest.raises(lamaudit.InputError, match="--context 2, and the model takes 0"):
        cell.encode(lambda source, target: target - source)


def test_a_recipe_and_a_plan_train_on_the_same_contexts(tmp_path):
    data, seen = world(), {}

    def recipe(items, objective, seed):
        seen[objective] = items
        return surprise

    results = lamaudit.run(
        data, recipe=with_context(2, recipe), out=tmp_path / "a", seeds=1, **QUICK
    )
    assert not results.failures
    plan = lamaudit.plan(data, out=tmp_path / "b", seeds=1, context=2, **QUICK)
    cell = plan.cell("algebra-destroyed-seed0")
    items, table = cell.training_data(), plan.files.read_table(cell.train)
    assert np.array_equal(table["context_ba_1"], items.states["context_ba"][:, 1])
    assert not (items.states["context"] == items.states["target"][:, None]).any()
    assert items[3]["context"].shape == (2, 8)

    # The loss gives each pair the context that scoring gives it.
    def code(source, target):
        pairs = np.stack([items.states[source], items.states[target]], axis=1)
        return PairEncoder(surprise, plan.observations())(pairs)[""].values

    ab, bc, ac, ba = (code(*side) for side in ("ab", "bc", "ac", "ba"))
    norm = lambda codes: np.linalg.norm(codes, axis=1)  # noqa: E731
    expected = np.mean(norm(ac - ab - bc) / norm(ac) + norm(ab + ba) / norm(ab))
    batch = items.batch(np.arange(len(items)))
    loss = lamaudit.constraint_loss(surprise, batch, "algebra", weight=1)
    assert float(loss) == pytest.approx(expected, rel=1e-4)
    assert any(
        np.array_equal(one.states["context"], items.states["context"]) for one in seen.values()
    )


def failed(model):
    return [check.name for check in lamaudit.check(model) if not check.passed]


def test_slips_in_declaring_context_are_named():
    assert failed(surprise) == []
    assert failed(with_context(1, lambda a, b, earlier: b - a)) == ["reads-context"]
    with pytest.raises(lamaudit.InputError, match="takes no third argument"):
        lamaudit.check(with_context(1, lambda a, b: b - a))
    assert failed(with_context("a name of the user's own", lambda a, b: b - a)) == []
    with pytest.raises(lamaudit.InputError, match="declares no context"):
        lamaudit.check(lambda a, b, context: b - a)
    with pytest.raises(lamaudit.InputError, match=r"train\.context = 2"):
        lamaudit.check(lambda data, objective, seed: surprise)

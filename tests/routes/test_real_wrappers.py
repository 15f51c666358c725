"""Models as people write them, through each route."""

import numpy as np
import pytest
import torch
from support.footage import noise, windows
from support.own_models import unmixed_world, value, warning_codes

import lamaudit
from lamaudit.core.errors import InputError
from lamaudit.measures.reduction import WIDEST
from lamaudit.models.observations import observations
from lamaudit.models.tokens import are_tokens, one_hot

pytestmark = pytest.mark.usefixtures("no_rendering")
DATA = unmixed_world()
CHEAP = {"questions": "transfer", "max_triples": 100, "workers": 1, "pictures": False}
PLANNED = {"questions": "transfer", "max_triples": 100, "queries_only": True}
ORDER = torch.randperm(16, generator=torch.Generator().manual_seed(0))


def sampling(source, target):
    return (target - source)[:, :4] + torch.randn(len(source), 4)


def indices(source, target):
    return ORDER[((target > source)[:, :4] * torch.tensor([1, 2, 4, 8])).sum(1, keepdim=True)]


def test_a_random_code_is_refused_on_every_route_unless_it_is_allowed(tmp_path):
    cell = lamaudit.plan(DATA, out=tmp_path / "plan", **PLANNED).cell("given")
    for refused in (
        lambda: lamaudit.score(DATA, model=sampling, out=tmp_path / "score", **CHEAP),
        lambda: lamaudit.Monitor(DATA, max_triples=20)(sampling),
        lambda: cell.encode(sampling),
    ):
        with pytest.raises(InputError, match=r"Return the mean.*--allow-nondeterministic"):
            refused()
    allowed = {"allow_nondeterministic": True}
    cell.encode(sampling, **allowed)
    scored = lamaudit.score(DATA, model=sampling, out=tmp_path / "score", **allowed, **CHEAP)
    for results in (scored, lamaudit.collect(tmp_path / "plan", workers=1, pictures=False)):
        assert "nondeterministic-code" in warning_codes(results) and not results.failures


def test_allowing_a_recipe_s_random_code_afterwards_trains_nothing_again(tmp_path):
    trained = []

    class Sampling(torch.nn.Linear):
        def forward(self, source, target):
            return super().forward(sampling(source, target))

    def recipe(data, seed, steps=1):
        trained.append(steps)
        return Sampling(4, 4)

    settings = {"recipe": recipe, "out": tmp_path, "seeds": 1, **CHEAP}
    failures = lamaudit.run(DATA, **settings).failures
    assert failures and all("Return the mean" in why for why in failures.values())
    steps = sum(trained)
    results = lamaudit.run(DATA, resume=True, allow_nondeterministic=True, **settings)
    assert "nondeterministic-code" in warning_codes(results) and not results.failures
    assert sum(trained) == steps > 0


def test_indices_score_as_their_one_hot_rows_do(tmp_path):
    models = {
        "one-hot": lambda a, b: torch.eye(16)[indices(a, b)[:, 0]],
        "indices": indices,
        "floats": lambda a, b: indices(a, b).float(),
    }
    scored = lamaudit.score(DATA, model=models, out=tmp_path / "score", **CHEAP)
    expected = value(scored, "transfer_share", family="one-hot")
    cell = lamaudit.plan(DATA, out=tmp_path / "plan", **PLANNED).cell("given")
    np.save(
        cell.plan.folder / cell.codes[""], indices(*map(cell.plan.observations(), cell.pairs.T))
    )
    collected = lamaudit.collect(cell.plan.folder, workers=1, pictures=False)
    found = [value(scored, "transfer_share", family=name) for name in ("indices", "floats")]
    found.append(value(collected, "transfer_share", objective="given"))
    assert expected > 0.1 and found == pytest.approx([expected] * 3)
    assert "token-code" in warning_codes(scored) & warning_codes(collected)
    monitor = lamaudit.Monitor(DATA, max_triples=100, questions="transfer")
    assert monitor(indices)["transfer_share"] == monitor(models["one-hot"])["transfer_share"]


def test_bits_and_signed_levels_are_quantities_and_many_tokens_keep_their_distances():
    tokens = np.random.default_rng(0).integers(1000, size=(40, 300))
    tokens[1, :150] = tokens[0, :150]
    assert not any(map(are_tokens, (1.0 * (tokens[:, :4] > 500), tokens[:, :4] - 500.0)))
    rows = one_hot(tokens)
    differing = (tokens[1:] != tokens[0]).sum(axis=1)
    assert rows.shape == (40, WIDEST)
    assert np.square(rows[1:] - rows[0]).sum(axis=1) == pytest.approx(2 * differing, rel=0.1)


def test_each_end_of_a_pair_is_a_stack_of_consecutive_frames():
    footage = noise(frames=13, size=(8, 8))
    dataset = windows(footage, gap=4)
    observe, identity = observations(dataset, lamaudit.Pixels((8, 8), "hwc", "byte", frame_stack=3))
    frames = footage.videos[0][:, 0]
    for state, numbers in enumerate(([0, 0, 0], [2, 3, 4], [6, 7, 8])):
        assert np.array_equal(observe(np.array([state]))[0], np.concatenate(frames[numbers], -1))
    assert identity != observations(dataset, lamaudit.Pixels((8, 8), "hwc", "byte"))[1]

    def model(source, target):
        assert source.shape[1:] == (3, 3, 8, 8)
        return (target - source).flatten(1)

    model.pixels = lamaudit.Pixels((8, 8), cameras="stacked", frame_stack=3)
    assert all(check.passed for check in lamaudit.check(model))


COUNTING = """
import os, pathlib, torch, lamaudit
def load():
    with open(pathlib.Path(__file__).with_name("builds"), "a") as log:
        print(os.environ.get("SLURM_JOB_ID", "here"), file=log)
    parts = {"net": torch.nn.Sequential(torch.nn.Linear(48, 4), torch.nn.Dropout())}
    def model(source, target):
        return parts["net"]((target - source).flatten(1))
    model.pixels = lamaudit.Pixels((4, 4))
    return model
"""


def test_one_worker_builds_a_model_once(tmp_path):
    (tmp_path / "mine.py").write_text(COUNTING)
    spec, settings = f"{tmp_path / 'mine.py'}:load", {**CHEAP, "max_triples": 20}
    results = lamaudit.score(
        "pixel-world", max_recordings=8, model=spec, out=tmp_path / "o", **settings
    )
    assert not results.failures and (tmp_path / "builds").read_text() == "here\n"


def test_weights_that_only_a_call_reaches_are_part_of_a_model_s_identity(tmp_path):
    parts = [{"layer": torch.nn.Linear(8, 2)}]
    for _ in range(2):
        parts[0]["layer"].bias.data += 1e-7  # The codes stay the same, up to rounding.
        lamaudit.score(DATA, model=lambda a, b: parts[0]["layer"](b - a), out=tmp_path, **CHEAP)
    assert len(list(tmp_path.glob("store/codes/*"))) == 2

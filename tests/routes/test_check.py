import pytest
import torch
from support.own_models import bent

import lamaudit
from lamaudit.cli.main import main
from lamaudit.core.errors import InputError


def failed(target, **settings):
    return [check.name for check in lamaudit.check(target, **settings) if not check.passed]


class Wide(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.Sequential(
            torch.nn.Linear(2 * 37, 4), torch.nn.BatchNorm1d(4), torch.nn.Dropout()
        )

    def forward(self, source, target):
        return self.layers(torch.cat([source, target], dim=1))


@pytest.mark.parametrize(
    ("model", "faults"),
    [
        (bent(0.3), []),
        (Wide, []),
        (lambda a, b: (b - a) / (b - a).norm(dim=1, keepdim=True), ["finite"]),
        (lambda a, b: b - a + torch.randn_like(a), ["deterministic"]),
        (lambda a, b: b - a - (b - a).mean(dim=0), ["batch-independent"]),
        (lambda a, b: b, ["reads-source"]),
        (lambda a, b: a, ["reads-target"]),
    ],
)
def test_each_fault_of_a_model_is_named(model, faults):
    assert failed(model) == faults


def recipe_that_ignores(ignored):
    def recipe(data, objective, seed, steps=100):
        uses = {"data": data[0]["target"].sum(), "objective": len(objective), "seed": seed}
        amounts = {**uses, "steps": steps}
        return bent(sum(amount for name, amount in amounts.items() if name != ignored))

    return recipe


@pytest.mark.parametrize("ignored", [None, "data", "seed", "steps"])
def test_what_a_recipe_ignores_is_named(ignored):
    assert failed(recipe_that_ignores(ignored)) == ([f"uses-{ignored}"] if ignored else [])


def test_a_recipe_without_an_algebraic_loss_passes():
    ignoring = recipe_that_ignores("objective")
    (note,) = (check for check in lamaudit.check(ignoring) if check.is_note or not check.passed)
    assert note.passed and "--objectives unconstrained" in note.message

    def plain(data, seed, width, steps=100):
        return ignoring(data, "", seed + width, steps)

    for checks in (
        lamaudit.check(ignoring, objectives="unconstrained"),
        lamaudit.check(plain, recipe_args={"width": 2}),
    ):
        names = {check.name for check in checks if check.passed}
        assert len(names) == len(checks) and "uses-data" in names and "uses-objective" not in names


def test_a_recipe_that_goes_on_training_one_model_is_caught():
    calls = []

    def recipe(data, objective, seed):
        calls.append(seed)
        return bent(len(calls))

    assert failed(recipe) == ["reproducible"]


def test_a_wrong_width_says_how_to_set_it():
    def model(source, target):
        return (target - source) @ torch.eye(50)

    with pytest.raises(InputError, match="--feature-size"):
        lamaudit.check(model)
    assert not failed(model, feature_size=50)


def test_real_frames_can_be_used(shared_data):
    def model(source, target):
        return (target - source).flatten(1)

    model.pixels = lamaudit.Pixels((8, 8))
    assert not failed(model, data=str(shared_data / "pusht_zarr"), max_recordings=8)


def test_the_exit_status_tells_faults_from_bad_input(tmp_path, capsys):
    (tmp_path / "m.py").write_text("good = lambda a, b: b - a\nblind = lambda a, b: b\n")
    statuses = [main(["check", f"{tmp_path / 'm.py'}:{name}"]) for name in ("good", "blind", "no")]
    assert statuses == [0, 1, 2]
    assert "FAIL  reads-source" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("noise", "shuffled", "faults"),
    [(1e-7, False, []), (1e-2, False, []), (0, True, ["reproducible"])],
)
def test_gradients_that_round_differently_are_told_from_an_unseeded_order(noise, shuffled, faults):
    unseeded = torch.Generator().manual_seed(0)

    def recipe(data, seed, steps=100):
        torch.manual_seed(seed)
        layer = torch.nn.Linear(8, 8)
        order = int(torch.randint(10**6, (), generator=unseeded)) if shuffled else seed
        for batch in data.batches(steps, 8, order):
            step = batch["target"] - batch["source"]
            (gradient,) = torch.autograd.grad((layer(step) - step).square().mean(), layer.weight)
            layer.weight.data -= gradient * (1 + noise * torch.randn(8, 8, generator=unseeded))
        return lambda source, target: layer(target - source)

    assert failed(recipe) == faults


@pytest.mark.cuda
@pytest.mark.parametrize(("seeds_its_weights", "faults"), [(True, []), (False, ["reproducible"])])
def test_on_a_gpu_only_unseeded_weights_fail_a_recipe(seeds_its_weights, faults):
    unseeded = torch.Generator().manual_seed(0)

    def recipe(data, seed, steps=100, device="cpu"):
        layer = torch.nn.Linear(8, 8)
        drawn = steps + (not seeds_its_weights)
        layer.weight.data += drawn * torch.randn(8, 8, generator=unseeded)
        layer.to(device)
        return lambda source, target: layer(target - source)

    assert failed(recipe, device="cuda") == faults

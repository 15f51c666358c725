"""Recipes and plans without an algebraic loss, a recipe's own arguments, and its callback."""

import numpy as np
import pytest
import torch
from support.own_models import bent, hand_in, numbers, pairing_of, value, warning_codes, world

import lamaudit
from lamaudit.api.provenance import config_text
from lamaudit.core.errors import InputError
from lamaudit.core.settings import resolve
from lamaudit.report.sections import sections
from lamaudit.sources.recipe.function import UserRecipe
from lamaudit.sources.recipe.source import own_arguments
from lamaudit.sources.settings import RecipeSettings
from lamaudit.usercode.user_code import UserCode

pytestmark = pytest.mark.usefixtures("no_rendering")
CHEAP = {"questions": "certificate", "seeds": 1, "workers": 1}
SUCCESSION = {
    "questions": ["constraint", "certificate", "action", "succession"],
    "succession_transitions": 100,
    "max_triples": 100,
    "seeds": 1,
    "workers": 1,
}


def test_without_a_loss_only_the_twins_are_trained_by_recipe_and_by_plan(tmp_path):
    calls, amounts = [], {"unconstrained-real": 0.2, "unconstrained-destroyed": 0.6}

    def recipe(data, seed, steps=5):
        calls.append((pairing_of(data), steps))
        return bent(amounts[f"unconstrained-{pairing_of(data)}"] if steps else 1.0, seed)

    results = lamaudit.run(world(), recipe=recipe, out=tmp_path / "run", **SUCCESSION)
    assert sorted(calls) == [("destroyed", 5), ("real", 0), ("real", 5)]
    assert {row.objective for row in results.rows if row.seed} == {"unconstrained", "untrained"}
    found = {one.question: one for one in results.findings if one.primary}
    for question in ("constraint", "certificate", "action"):
        assert found[question].verdict == "not-tested" and "has none" in found[question].note
    assert found["succession"].verdict == "unresolved"
    assert "identical-arms" not in warning_codes(results)
    shown = repr(sections(results)).lower().replace("unconstrained", "")
    assert "trained on real pairings" in shown and "constrain" not in shown

    plan = lamaudit.plan(world(), out=tmp_path / "plan", objectives="unconstrained", **SUCCESSION)
    assert sorted(plan.cells) == [
        "unconstrained-destroyed-seed0",
        "unconstrained-real-seed0",
        "untrained-seed0",
    ]
    hand_in(plan, amounts)
    collected = lamaudit.collect(plan.folder, workers=1)
    assert collected.verdicts == results.verdicts
    assert numbers(collected) == pytest.approx(numbers(results), rel=1e-3, abs=1e-4, nan_ok=True)


@pytest.mark.parametrize(
    ("function", "takes_objective"),
    [
        (lambda data, seed: 0, False),
        (lambda data, seed, width=3: 0, False),
        (lambda data, steps=3, seed=0: 0, False),
        (lambda data, width=3, seed=0: 0, False),
        (lambda data, seed, objective: 0, True),
    ],
)
def test_a_recipe_has_a_loss_if_it_can_be_told_of_one(function, takes_objective):
    assert UserRecipe.of(UserCode.of(function)).takes_objective == takes_objective


def test_arguments_mean_the_same_typed_in_toml_and_in_python(tmp_path):
    fixed = {"rate": 1e-3, "norm": False, "head": "mlp-2", "tag": "7", "init": None}
    typed = ["rate=1e-3", "norm=false", "head=mlp-2", "tag='7'", "init=None"]
    expected = {
        f"sizes={sizes},act={act}": {**fixed, "sizes": sizes, "act": act}
        for sizes in ([8, 8], [4])
        for act in ("relu", "gelu")
    }
    sweep = {"sizes": [np.array([8, 8]), [4]], "act": ("relu", "gelu")}
    from_python = resolve(RecipeSettings, {"recipe_args": fixed, "sweep": sweep})
    (tmp_path / "saved.toml").write_text(config_text(from_python.flat()))
    (tmp_path / "own.toml").write_text('[sweep]\nsizes = [[8, 8], [4]]\nact = ["relu", "gelu"]')
    for settings in (
        from_python,
        resolve(RecipeSettings, {}, tmp_path / "saved.toml"),
        resolve(RecipeSettings, {"recipe_args": typed}, tmp_path / "own.toml"),
        resolve(
            RecipeSettings, {"recipe_args": typed, "sweep": ["sizes=[8,8],[4]", "act=relu, gelu"]}
        ),
    ):
        assert own_arguments(settings) == expected


class Scaled(torch.nn.Module):
    """Its width and its composition both change as it trains."""

    amount = 1

    def forward(self, source, target):
        return (target - source)[:, :1].repeat(1, self.amount) + self.amount

    def compose(self, ab, bc):
        return ab + bc - self.amount

    def invert(self, ab):
        return 2 * self.amount - ab


def calling_back(data, objective, seed, steps, on_checkpoint, start, scale=1):
    model = Scaled()
    for step in range(1, steps + 1):
        model.amount = scale * (start + step)
        on_checkpoint(model, step)
    return model


def test_a_sweep_hands_over_the_model_as_it_is_at_each_step(tmp_path):
    settings = {"recipe_args": "start=1", "sweep": {"scale": [1, 2]}, "checkpoints": [2, 4]}
    results = lamaudit.run(world(), recipe=calling_back, out=tmp_path, **settings, **CHEAP)
    assert not results.failures and "several-settings" in warning_codes(results)
    (primary,) = (f for f in results.findings if f.primary and f.question == "certificate")
    assert primary.key["variant"] == "scale=1,step=4"
    for scale, step in [(1, 2), (1, 4), (2, 2), (2, 4)]:
        key = {"variant": f"scale={scale},step={step}", "objective": "unconstrained"}
        assert value(results, "additivity", scored_on="real", **key) < 1e-5
        assert value(results, "code_width", **key) == scale * (1 + step)


def test_a_checkpoint_that_is_never_handed_over_fails_the_cell(tmp_path):
    settings = {"recipe_args": {"start": 1, "steps": 3}, "checkpoints": [2, 4]}
    results = lamaudit.run(world(), recipe=calling_back, out=tmp_path, **settings, **CHEAP)
    assert len(results.failures) == 4
    assert all("no model at step 4" in reason for reason in results.failures.values())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"objectives": "algebra"}, "parameter named objective"),
        ({"objectives": ["unconstrained", "algebra"]}, "stands alone"),
        ({"questions": "certificate"}, "needs an algebraic loss"),
        ({"recipe_args": "widht=3"}, "Did you mean 'width'"),
        ({"recipe_args": "width"}, "NAME=VALUE"),
        ({"recipe_args": "width=0,5"}, "with a point"),
        ({"recipe_args": "seed=3"}, "from lamaudit"),
        ({"recipe_args": {"width": object()}}, "functools.partial"),
        ({"recipe_args": "width=3", "sweep": "width=1,2"}, "given twice"),
        ({"sweep": "width=1,1"}, "different values"),
        ({"sweep": {"width": 2}}, "list of values"),
    ],
)
def test_what_cannot_reach_the_recipe_is_refused(tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        lamaudit.run(world(), recipe=lambda data, seed, width=1: 0, out=tmp_path, **settings)

"""One model gives the same measures, with the same values, on every route."""

from dataclasses import replace

import pytest
import safetensors.numpy
from support.own_models import warning_codes, world

import lamaudit
from lamaudit.models.reference.network import ReferenceModel
from lamaudit.models.reference.scaling import fit_scaling

pytestmark = pytest.mark.usefixtures("no_rendering")

SHARED = {"max_triples": 60, "succession_transitions": 100, "horizons": [2], "workers": 1}
TINY = {"steps": 5, "batch": 16, "hidden_width": 8, "code_width": 8, "state_width": 4}


def measured(results, objective):
    return {
        (row.level, row.measure, row.split, row.scored_on, row.horizon, row.bin): row.value
        for row in results.rows
        if row.objective == objective and row.trained_on != "destroyed"
    }


@pytest.mark.parametrize("family", ["additive", "quantised"])
@pytest.mark.system
def test_a_reference_model_gives_its_own_numbers_as_a_users_model(tmp_path, family):
    # Standardised features, so that the reference model's own scaling changes nothing.
    data = world()
    data = replace(data, features=fit_scaling(data, "learned", 4).apply(data.features))
    design = {"seeds": 1, **SHARED}
    own = lamaudit.run(
        data, out=tmp_path / "a", states="learned", families=family, **design, **TINY
    )

    def is_baseline(path):
        with safetensors.safe_open(path, "np") as stored:
            return "unconstrained, real" in stored.metadata()["meta"]

    (path,) = filter(is_baseline, (tmp_path / "a/store/weights").iterdir())
    model = ReferenceModel(safetensors.numpy.load_file(path))
    by_recipe = lamaudit.run(
        data, out=tmp_path / "b", recipe=lambda data, objective, seed: model, **design
    )
    scored = lamaudit.score(data, out=tmp_path / "c", model=lambda: model, **SHARED)
    plan = lamaudit.plan(data, out=tmp_path / "d", queries_only=True, **SHARED)
    plan.cell("given").encode(model)
    collected = lamaudit.collect(plan.folder, workers=1)

    expected = pytest.approx(measured(own, "unconstrained"), rel=2e-2, abs=2e-3)
    assert len(measured(own, "unconstrained")) > 150
    assert measured(by_recipe, "unconstrained") == expected
    assert measured(scored, "given") == expected
    assert measured(collected, "given") == expected


def test_nothing_to_anchor_to_is_a_warning_with_a_recipe_too(tmp_path):
    results = lamaudit.run(
        replace(world(), action=None),
        recipe=lambda data, objective, seed: lambda source, target: target - source,
        out=tmp_path,
        objectives=["algebra", "anchor"],
        questions=["certificate", "action"],
        seeds=1,
        **SHARED,
    )
    assert "no-anchoring" in warning_codes(results)
    assert "anchor" not in {row.objective for row in results.rows}

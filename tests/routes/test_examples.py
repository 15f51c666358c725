from pathlib import Path

import pytest
from support.own_models import numbers, warning_codes
from support.usercode import load_object

import lamaudit
from lamaudit.jobs.devices import one_thread

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize("name", ["model.py:encode", "recipe.py:train", "pixel_vq.py:train"])
def test_the_examples_pass_their_checks(name):
    assert all(check.passed for check in lamaudit.check(f"{EXAMPLES / name}"))


@pytest.mark.system
def test_the_pixel_model_on_real_frames_gives_one_audit_by_recipe_and_by_plan(
    tmp_path, shared_data
):
    data, recipe = shared_data / "pusht_zarr", f"{EXAMPLES / 'pixel_vq.py'}:train"
    settings = {"max_recordings": 20, "gap": 10, "seeds": 2, "steps": 20}
    by_recipe = lamaudit.run(data, recipe=recipe, out=tmp_path / "run", workers=2, **settings)

    plan = lamaudit.plan(data, out=tmp_path / "plan", workers=1, **settings)
    train_cells = load_object(f"{EXAMPLES / 'train_from_plan.py'}:train_cells")
    with one_thread():
        train_cells(plan.folder, load_object(recipe))
    by_plan = lamaudit.collect(plan.folder, workers=1)

    assert not by_recipe.failures and not by_plan.failures
    assert numbers(by_plan) == pytest.approx(numbers(by_recipe), rel=1e-3, abs=1e-5)
    assert [found.verdict for found in by_plan.findings] == [f.verdict for f in by_recipe.findings]
    assert "not-tested" not in by_plan.verdicts.values()
    assert not {"identical-arms", "identical-seeds", "constant-code"} & warning_codes(by_plan)
    assert {row.level for row in by_plan.rows if row.seed} == {"quantised", "continuous"}
    assert (by_plan.folder / "report.html").is_file()

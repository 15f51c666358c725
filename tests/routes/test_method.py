"""``lamaudit run --method``: the pixel model through the recipe path."""

import pytest

import lamaudit
from lamaudit.cli.main import main
from lamaudit.models.pixel.designs import DESIGNS
from lamaudit.sources.recipe.method import MethodRecipe

SMALL = {"max_recordings": 12, "image_size": 8, "seeds": 1, "steps": 3, "workers": 1}


@pytest.mark.parametrize("method", DESIGNS)
def test_each_design_passes_the_checks_of_a_recipe(method):
    recipe = MethodRecipe(method, lamaudit.Pixels((8, 8)))
    objective = "algebra" if DESIGNS[method].objective == "algebra" else "unconstrained"
    checks = lamaudit.check(recipe, objectives=objective, recipe_args={"hidden_width": 8})
    assert [check.message for check in checks if not check.passed or check.is_note] == []


def test_a_design_trains_on_its_own_loss_and_the_findings_name_it(tmp_path, no_rendering):
    settings = {**SMALL, "questions": "constraint", "checkpoints": [2, 3], "pictures": False}
    results = lamaudit.run("pixel-world", method="rotvla", out=tmp_path, **settings)
    assert not results.failures
    assert "not the published RotVLA" in results.subject
    assert "--method rotvla" in results.provenance["command"]
    found = next(one for one in results.findings if one.question == "constraint")
    named = [found.key[column] for column in ("family", "objective", "variant")]
    assert named == ["rotvla", "composed-decoding", "step=3"]
    assert "composed-decoding loss" in found.summary
    assert "own_decoder_gain" in {row.measure for row in results.rows}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--method aclam", "Did you mean 'ac-lam'"),
        ("--method alam --recipe a.py:f", "cannot both be given"),
        ("--method ac-lam --objectives algebra", "its own objective is composed-decoding"),
        ("--method lapa --algebra-weight 1", "algebra_weight means nothing in LAPA"),
        ("--method alam --sweep code_width=4,0", "cannot be 0"),
        ("--method alam --recipe-args code_widht=4", "Did you mean 'code_width'"),
        ("--method alam --code-width 4", "write --recipe-args code_width=4"),
        ("--method alam --image-size 30", "multiple of 4"),
        ("--image-size 16", "needs --method"),
    ],
)
def test_a_bad_setting_is_refused_before_any_work(flags, message, tmp_path, capsys):
    assert main(["run", "pixel-world", "--out", str(tmp_path / "out"), *flags.split()]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()

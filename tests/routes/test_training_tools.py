"""The examples for TensorBoard and Lightning, run with the real packages."""

from pathlib import Path

import pytest
import torch
from support.own_models import value, world
from support.usercode import load_object

import lamaudit
from lamaudit.data.formats.features_file import write_features

pytestmark = [pytest.mark.system, pytest.mark.usefixtures("no_rendering")]
EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def features(tmp_path):
    write_features(world(nuisance=0), tmp_path / "features.npz")
    return tmp_path / "features.npz"


def test_a_plain_loop_logs_to_tensorboard(features, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    torch.manual_seed(0)
    load_object(f"{EXAMPLES / 'monitor_loop.py'}:main")(features, tmp_path / "logs", epochs=4)
    logged = EventAccumulator(str(tmp_path / "logs")).Reload().Scalars("lamaudit/transfer_share")
    assert [event.step for event in logged] == [1, 2, 3, 4]
    assert logged[-1].value > logged[0].value


def test_model_checkpoint_keeps_what_the_monitor_scored_best(features, tmp_path):
    torch.manual_seed(0)
    example = EXAMPLES / "with_lightning.py"
    kept = load_object(f"{example}:main")(features, tmp_path / "logs", epochs=3)
    module = load_object(f"{example}:Training")(width=4)
    module.load_state_dict(torch.load(kept.best_model_path, weights_only=True)["state_dict"])
    again = lamaudit.Monitor(features)(module)["pick_score"]
    assert again == pytest.approx(float(kept.best_model_score), abs=1e-5)


def test_a_checkpoint_from_inside_fit_is_the_model_that_stops_there(features, tmp_path):
    recipe = f"{EXAMPLES / 'with_lightning.py'}:train"
    settings = {"recipe": recipe, "questions": "transfer", "seeds": 1, "workers": 1}
    both = lamaudit.run(features, out=tmp_path / "both", checkpoints=[3, 40], **settings)
    short = lamaudit.run(features, out=tmp_path / "short", steps=3, **settings)
    assert not both.failures and not short.failures
    early, late = (value(both, "transfer_share", variant=f"step={step}") for step in (3, 40))
    assert early == pytest.approx(value(short, "transfer_share", objective="unconstrained"))
    assert late > early

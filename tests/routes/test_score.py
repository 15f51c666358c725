import numpy as np
import pytest
import torch
from support.own_models import bent, value, warning_codes, world

import lamaudit
from lamaudit.cli.main import main
from lamaudit.core.errors import InputError
from lamaudit.data.formats.features_file import write_features
from lamaudit.measures.codes import Codes
from lamaudit.questions import ABOUT_THE_CODE

pytestmark = pytest.mark.usefixtures("no_rendering")
CHEAP = {"questions": "certificate", "workers": 1}
GIVEN = {"objective": "given", "scored_on": "real"}

BUILDER = """
import pathlib, torch

def load(checkpoint):
    amount = float(checkpoint.read_text())

    def model(source, target):
        with open(pathlib.Path(__file__).with_name("pairs"), "a") as log:
            print(len(source), file=log)
        return target - source + amount

    return model
"""


def test_errors_match_a_plain_calculation_and_only_the_code_is_judged(tmp_path):
    dataset, model = world(), bent(0.4)
    results = lamaudit.score(dataset, model=model, out=tmp_path, workers=1)
    frames = torch.from_numpy(dataset.features).reshape(24, 12, -1)[18:]
    a, b, c = frames[:, :-2], frames[:, 1:-1], frames[:, 2:]
    errors = (model(a, c) - model(a, b) - model(b, c)).norm(dim=-1) / model(a, c).norm(dim=-1)
    error = value(results, "additivity", **GIVEN)
    assert error == pytest.approx(np.median(errors), rel=1e-5)
    row = next(row for row in results.rows if (row.measure, row.value) == ("additivity", error))
    assert row.low < error < row.high
    tested = [name for name, verdict in results.verdicts.items() if verdict != "not-tested"]
    assert tested == list(ABOUT_THE_CODE) and len(results.verdicts) == 8
    findings = {found.question: found for found in results.findings}
    assert "lamaudit plan" in findings["certificate"].note
    assert set(findings["succession"].details["references"]) == {"input features", "difference"}
    assert "training-overlap-unknown" in warning_codes(results)
    for family, expected in (("constant", (1, 2)), ("difference", (0, 0))):
        found = [
            value(results, name, family=family, scored_on="real")
            for name in ("additivity", "reversibility")
        ]
        assert found == pytest.approx(expected, abs=1e-9)


def test_a_collapsed_quantiser_is_warned_of_and_set_beside_a_healthy_one(tmp_path):
    def model(source, target):
        return {"code": torch.ones(len(source), 4, 2), "ids": torch.zeros(len(source), 4).long()}

    model.codebook_size = 8
    results = lamaudit.score(world(), model=model, out=tmp_path, **CHEAP)
    assert {"constant-code", "low-code-usage"} <= warning_codes(results)
    reference = {"family": "quantised-difference", "variant": "codebook=4x8"}
    assert 0.2 < value(results, "additivity", scored_on="real", **reference) < 0.95
    assert value(results, "code_usage", **reference) > 0.7


def test_checkpoints_are_compared_on_the_named_recordings_and_encoded_once(tmp_path):
    dataset = world()
    write_features(dataset, tmp_path / "f.npz")
    (tmp_path / "mine.py").write_text(BUILDER)
    (tmp_path / "unseen.txt").write_text("\n".join(dataset.recordings[:5]))
    for name, amount in (("early", "1"), ("late", "0.01"), ("broken", "nan")):
        (tmp_path / name).write_text(amount)

    def score(**more):
        (tmp_path / "pairs").write_text("")
        results = lamaudit.score(
            tmp_path / "f.npz",
            model=f"{tmp_path / 'mine.py'}:load",
            checkpoint=[tmp_path / name for name in ("early", "late", "broken")],
            test_recordings=tmp_path / "unseen.txt",
            out=tmp_path / "out",
            **CHEAP,
            **more,
        )
        return results, sum(map(int, (tmp_path / "pairs").read_text().split()))

    first, encoded = score()
    early, late = (
        value(first, "additivity", variant=f"checkpoint={n}", **GIVEN) for n in ("early", "late")
    )
    assert late < 0.02 < early and len(first.failures) == 1
    assert first.datasets[0]["test_recordings"] == 5
    assert "training-overlap-unknown" not in warning_codes(first)
    (tmp_path / "broken").write_text("0.5")
    score()
    checked = score()[1]
    assert 3 * 350 < checked <= 3 * 410 and 0 < score(horizons=[4])[1] - checked < encoded / 2
    (tmp_path / "late").write_text("1")
    assert value(score()[0], "additivity", variant="checkpoint=late", **GIVEN) == early


def test_weights_that_no_hash_of_files_sees_are_noticed(tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(
        "import os\ndef model(a, b):\n    return b - a + float(os.environ['AMOUNT'])\n"
    )
    errors = []
    for amount in ("1", "0"):
        monkeypatch.setenv("AMOUNT", amount)
        spec = f"{tmp_path / 'mine.py'}:model"
        results = lamaudit.score(world(), model=spec, out=tmp_path / "out", **CHEAP)
        errors.append(value(results, "additivity", **GIVEN))
    assert errors[1] < 1e-6 < 0.1 < errors[0]


NEWEST = """
import pathlib, torch
def newest():
    return torch.load(max(pathlib.Path(__file__).parent.glob("*.pt")))
def load():
    threshold, gain = newest()
    def model(source, target):
        step = target - source
        return {"step": step, "ids": (step[:, :1] > threshold).long()}
    model.predict, model.codebook_size = lambda source, code: source + gain * code, 2
    return model
"""


@pytest.mark.parametrize(
    ("newer", "measure"), [((0.0, 1.0), "own_decoder_gain"), ((1.0, 0.2), "code_perplexity")]
)
def test_a_newer_checkpoint_that_changes_only_the_decoder_or_the_ids_counts(
    tmp_path, newer, measure
):
    def scored(out):
        spec = f"{tmp_path / 'mine.py'}:load"
        results = lamaudit.score(world(), model=spec, out=tmp_path / out, **CHEAP)
        return value(results, measure, objective="given")

    (tmp_path / "mine.py").write_text(NEWEST)
    torch.save((0.0, 0.2), tmp_path / "1.pt")
    before = scored("same")
    torch.save(newer, tmp_path / "2.pt")
    assert before != scored("same") == scored("new")


@pytest.mark.parametrize(
    ("checkpoints", "workers"), [(1, None), (2, 1), pytest.param(2, 2, marks=pytest.mark.system)]
)
def test_each_model_is_built_once(tmp_path, checkpoints, workers):
    (tmp_path / "counted.py").write_text(
        "def load(path):\n"
        "    with path.with_name('built').open('a') as log:\n"
        "        print(path.name, file=log)\n"
        "    return lambda a, b: (b - a)[:, : int(path.name)]\n"
    )
    paths = [tmp_path / str(2 + number) for number in range(checkpoints)]
    for path in paths:
        path.write_text(path.name)
    given = {**CHEAP, "workers": workers, "checkpoint": paths}
    results = lamaudit.score(
        world(), model=f"{tmp_path}/counted.py:load", out=tmp_path / "o", **given
    )
    assert not results.failures
    assert sorted((tmp_path / "built").read_text().split()) == [path.name for path in paths]


def test_every_pair_that_is_encoded_is_read(tmp_path, monkeypatch):
    unread, rows = {}, Codes.rows

    def noting(codes, source, target):
        found = rows(codes, source, target)
        if codes.width == 3:  # The model's, and not a hand-built code.
            unread.setdefault("rows", set(range(len(codes.pairs)))).difference_update(found.flat)
        return found

    monkeypatch.setattr(Codes, "rows", noting)
    given = {"max_triples": 40, "workers": 1, "held_out": True}
    lamaudit.score(world(), model=lambda a, b: (b - 0.5 * a)[:, :3], out=tmp_path, **given)
    assert unread == {"rows": set()}


def test_a_worker_that_imports_other_weights_than_the_caller_has_stores_nothing(tmp_path):
    text = (
        f"gain = float(open({str(tmp_path / 'gain')!r}).read())\nmodel = lambda a, b: gain * b - a"
    )
    (tmp_path / "mine.py").write_text(text)
    (tmp_path / "gain").write_text("1")
    lamaudit.check(spec := f"{tmp_path / 'mine.py'}:model")
    (tmp_path / "gain").write_text("2")
    results = lamaudit.score(world(), model=spec, out=tmp_path / "o", **{**CHEAP, "workers": 2})
    (reason,) = results.failures.values()
    assert "other numbers in a worker" in reason and not (tmp_path / "o/store/codes").exists()


def test_rotations_are_scored_by_their_product(tmp_path):
    def turn(angle):
        rows = [angle.cos(), -angle.sin(), angle.sin(), angle.cos()]
        return torch.stack(rows, dim=-1).unflatten(-1, (2, 2))

    def model(source, target):
        return turn(target[:, 0] - source[:, 0] + 0.7)

    model.composition, model.rotation_identity = "rotation", turn(torch.tensor(0.7))
    # The second call scores the stored codes, which must have kept their composition.
    for triples in (500, 20):
        results = lamaudit.score(world(), model=model, out=tmp_path, max_triples=triples, **CHEAP)
        assert value(results, "additivity", **GIVEN) < 1e-6
        assert value(results, "reversibility", **GIVEN) < 1e-6


def test_gaps_are_compared_on_real_frames(tmp_path, shared_data):
    def model(source, target):
        assert source.shape[1:] == (6, 8, 3) and source.dtype == torch.uint8
        return (target.float() - source).flatten(1)

    model.pixels = lamaudit.Pixels((6, 8), "hwc", "byte")
    data = shared_data / "pusht_zarr"
    settings = {"gaps": [10, 15], "max_recordings": 12, **CHEAP}
    results = lamaudit.score(data, model=model, out=tmp_path, **settings)
    assert [facts["facts"]["gap"] for facts in results.datasets] == [10, 15]
    assert {row.variant for row in results.rows} == {"gap=10", "gap=15"}
    assert {row.encoder for row in results.rows} == {"pixels"}
    assert "pixel-space" in warning_codes(results) and not results.failures


@pytest.mark.parametrize(
    ("source", "flags", "message"),
    [
        ("def model(a, b):\n    return a @ b", [], "line 2: encoding inputs shaped (4, 8) raised"),
        ("def model(a, b):\n    return (b - a).sum()", [], "returned shape ()"),
        ("def model(a, b):\n    return a, b", [], "returned a tuple"),
        ("def model(path):\n    pass", [], "needs the arguments path"),
        ("model = 3", [], "is a int"),
        ("def model(a, b):\n    return a\nmodel.pixels = (8, 8)", [], "lamaudit.Pixels"),
        ("def model(a, b):\n    return a", ["--gaps", "2", "4"], "already cut"),
        ("def model(a, b):\n    return a", ["--checkpoint", "absent.pt"], "does not exist"),
        ("", ["--model", "lapa"], "--checkout"),
        ("", ["--model", "lappa"], "Did you mean 'lapa'"),
    ],
)
def test_a_model_that_cannot_run_is_bad_input(tmp_path, capsys, source, flags, message):
    write_features(world(), tmp_path / "f.npz")
    (tmp_path / "mine.py").write_text(source)
    model = ["--model", f"{tmp_path / 'mine.py'}:model", "--device", "cpu"]
    assert (
        main(["score", str(tmp_path / "f.npz"), "--out", str(tmp_path / "o"), *model, *flags]) == 2
    )
    assert message in capsys.readouterr().err


def test_a_loaded_data_set_cannot_pretend_to_be_split_again(tmp_path):
    with pytest.raises(InputError, match="already loaded"):
        lamaudit.score(world(), model=bent(0), out=tmp_path, test_recordings=tmp_path / "list")

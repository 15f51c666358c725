"""Checkpoints as trainers leave them. Where a trainer's library is at hand, it writes the file."""

import argparse
import collections
import functools
import os
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn

from lamaudit.core.errors import InputError
from lamaudit.usercode.checkpoint_files import checkpoint_files
from lamaudit.usercode.checkpoints import Checkpoint

passes_over_objects = pytest.mark.skipif(
    not hasattr(torch.serialization, "safe_globals"), reason="needs PyTorch 2.5"
)


class Model(nn.Module):
    """It has tied and empty weights, and like LAPA it would load anything."""

    def __init__(self, value=0.0):
        super().__init__()
        self.encoder, self.decoder = nn.Linear(3, 3), nn.Linear(3, 3)
        self.decoder.weight = self.encoder.weight
        self.null_a, self.null_b = (nn.Parameter(torch.empty(2, 0)) for _ in "ab")
        for number, parameter in enumerate(self.parameters()):
            nn.init.constant_(parameter, value * number)

    def load_state_dict(self, weights, **_):
        return super().load_state_dict(weights, strict=False)


RIGHT, OTHER = Model(1.0).state_dict(), Model(5.0).state_dict()


def under(prefix, weights=RIGHT):
    return {prefix + key: value for key, value in weights.items()}


def read(path, *preferred):
    return Checkpoint.read(path, "a model", "encoder.bias", preferred)


def assert_loads(path, *preferred):
    read(path, *preferred).load_into(model := Model())
    torch.testing.assert_close(model.state_dict(), RIGHT, rtol=0, atol=0)


def wrapped_by_torch():
    model = Model(1.0)
    model.decoder = torch.compile(model.decoder)
    model.encoder = nn.DataParallel(model.encoder)
    return nn.DataParallel(torch.compile(model)).state_dict()


COUNTERS = {"initted": torch.tensor(True), "step": torch.tensor(9)}
EMA = {**COUNTERS, **under("online_model.", OTHER), **under("ema_model.")}
LAYOUTS = {
    "flat": lambda: RIGHT,
    "half precision": lambda: {key: value.bfloat16() for key, value in RIGHT.items()},
    "compiled and parallel": wrapped_by_torch,
    "AveragedModel": lambda: torch.optim.swa_utils.AveragedModel(Model(1.0)).state_dict(),
    "nested": lambda: {"epoch": 3, "net": {"model": under("module.lam.")}},
    "ema-pytorch": lambda: EMA,
    "ema-pytorch alone": lambda: {**COUNTERS, **under("ema_model.")},
    "an average aside": lambda: {"model": RIGHT, "model_ema": OTHER},
    "an average within": lambda: {"state_dict": {**under("lam."), **under("ema.", EMA)}},
    "WeightAveraging": lambda: {"state_dict": RIGHT, "current_model_state": OTHER},
    "DeepSpeed": lambda: {
        "module": under("_forward_module.lam."),
        "frozen_param_fragments": {"lam.encoder.bias": OTHER["encoder.bias"]},
        "sparse_tensor_module_names": None,
    },
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_model_is_found_in_a_file(tmp_path, layout, capsys):
    torch.save(LAYOUTS[layout](), tmp_path / "a.pt")
    assert_loads(tmp_path / "a.pt")
    has_a_choice = layout.startswith("an average") or layout == "WeightAveraging"
    assert ("reading the weights under" in capsys.readouterr().err) == has_a_choice


def test_two_copies_need_a_preference(tmp_path):
    path = tmp_path / "a.pt"
    torch.save({"teacher": OTHER, "student": RIGHT}, path, _use_new_zipfile_serialization=False)
    assert_loads(path, "absent", "student", "teacher")
    with pytest.raises(InputError, match=r"several times, under teacher\. and student\."):
        read(path)


@pytest.mark.parametrize("safe", [True, False])
def test_shards_load_from_their_folder_their_index_or_one_of_them(tmp_path, safe):
    huggingface_hub.save_torch_model(
        Model(1.0), tmp_path, max_shard_size=40, safe_serialization=safe
    )
    shards, (index,) = checkpoint_files(tmp_path), tmp_path.glob("*.index.json")
    assert len(shards) > 1
    for path in (tmp_path, index, shards[-1]):
        assert_loads(path)
    shards[0].unlink()
    with pytest.raises(InputError, match=f"{shards[0].name}, which is missing"):
        read(tmp_path)


def test_a_trainer_s_folder_gives_its_model_or_says_why_not(tmp_path):
    def folder(name, *files):
        for file in files:
            (path := tmp_path / name / file).parent.mkdir(parents=True, exist_ok=True)
            torch.save({"module": RIGHT}, path)
        return tmp_path / name

    state = folder("accelerate", "optimizer.bin", "random_states_0.pkl")
    safetensors.torch.save_model(Model(1.0), state / "model.safetensors")
    assert_loads(state)
    deepspeed = folder("deepspeed", "step9/mp_rank_00_model_states.pt", "step1/unread.pt")
    (deepspeed / "latest").write_text("step9")
    assert_loads(deepspeed)
    for files, cause in {
        ("zero_pp_rank_0_mp_rank_00_model_states.pt",): "zero_to_fp32.py",
        ("pytorch_model/zero_pp_rank_0_mp_rank_00_model_states.pt",): "zero_to_fp32.py",
        ("model.safetensors", "model_1.safetensors"): "several models",
        ("__0_0.distcp",): "dcp_to_torch",
        ("notes.pt",): "holds no weights",
    }.items():
        with pytest.raises(InputError, match=cause):
            read(folder(str(len(list(tmp_path.iterdir()))), *files))


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ({"encoder.bias": RIGHT["encoder.bias"]}, r"3 missing \(encoder.weight\)"),
        ({**RIGHT, "extra": torch.ones(1)}, r"1 unexpected \(extra\)"),
        ({**under("lam."), "norm.mean": torch.ones(1)}, r"1 unexpected \(norm.mean\)"),
        ({**RIGHT, "decoder.bias": torch.ones(5)}, r"1 of another shape \(decoder.bias\)"),
        ({**RIGHT, **under("module.", OTHER)}, "two tensors for"),
        ([1, 2], "has no encoder.bias"),
    ],
)
def test_loading_is_strict_even_if_the_model_is_not(tmp_path, weights, message):
    torch.save(weights, tmp_path / "a.pt")
    with pytest.raises(InputError, match=message):
        assert_loads(tmp_path / "a.pt")


class Calls:
    def __init__(self, function, *arguments):
        self.call = function, arguments

    def __reduce__(self):
        return self.call


@passes_over_objects
def test_objects_beside_the_weights_are_passed_over_and_never_run(tmp_path):
    objects = {
        "optimizer": torch.optim.AdamW,
        "schedule": functools.partial(torch.optim.SGD, lr=1),
        "arguments": argparse.Namespace(lam_heads=4, folder=tmp_path),
        "best": np.float64(0.5),
        "mean": np.zeros(3),
        "counts": collections.defaultdict(int, a=1, b=2),
        "hook": Calls(open, str(tmp_path / "ran"), "w"),
    }
    torch.save({"state_dict": RIGHT, "hyper_parameters": objects}, path := tmp_path / "a.pt")
    assert_loads(path)
    assert read(path).settings["lam_heads"] == 4
    assert not (tmp_path / "ran").exists()


def test_an_object_that_may_be_a_weight_is_refused(tmp_path):
    ran = tmp_path / "ran"
    for content in (
        {**RIGHT, "hook": Calls(Path.touch, ran)},
        {"model": RIGHT, "hook": Calls(os.mkdir, str(ran))},
        {"model": Model()},
        Model(),
    ):
        torch.save(content, tmp_path / "a.pt")
        with pytest.raises(InputError, match="can run any code"):
            read(tmp_path / "a.pt")
    assert not ran.exists()


def test_damaged_files_are_named(tmp_path):
    torch.save(RIGHT, path := tmp_path / "a.pt")
    for content, message in [
        (path.read_bytes()[:-100], "not a whole"),
        (b"", "not a whole"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ]:
        path.write_bytes(content)
        with pytest.raises(InputError, match=message):
            read(path)


@pytest.mark.system
def test_a_plain_lightning_trainer_s_checkpoint_loads(tmp_path):
    import lightning

    class Training(lightning.LightningModule):
        def __init__(self, lam_heads, optimizer=torch.optim.AdamW):
            super().__init__()
            self.lam = Model(1.0)
            self.save_hyperparameters()

        def training_step(self, batch):
            return self.lam.encoder(batch).sum()

        def configure_optimizers(self):
            return self.hparams.optimizer(self.parameters(), lr=0)

    trainer = lightning.Trainer(max_steps=1, accelerator="cpu", barebones=True)
    trainer.fit(Training(lam_heads=4), torch.utils.data.DataLoader(torch.ones(2, 3)))
    trainer.save_checkpoint(path := tmp_path / "last.ckpt")
    assert_loads(path)
    with pytest.raises(InputError, match="lam_heads = 4"):
        read(path).require_settings({"heads": 2}, "lam_", ())

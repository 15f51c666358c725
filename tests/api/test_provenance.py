import argparse
import shlex

import pytest
from pydantic import Field

from lamaudit.api.provenance import config_text, provenance
from lamaudit.cli.options import add_settings
from lamaudit.core.settings import Settings, resolve


class Example(Settings):
    preset: str = Field("default", description="A preset.")
    steps: int = Field(3000, description="Steps.")
    rate: float = Field(1e-3, description="A rate.")
    camera: str | None = Field(None, description="A camera.")
    encoder: tuple[str, ...] = Field(("pixels",), description="Encoders.")
    probes: bool = Field(True, description="Whether to probe.")
    shard: str | None = Field(None, description="A part of the work.")


PRESETS = {"default": {}, "quick": {"steps": 300, "encoder": ["a", "b"]}}
CHOICES = [
    {},
    {"preset": "quick"},
    {"preset": "quick", "steps": 3000, "rate": 1e-5, "probes": False},
    {"camera": '-it\'s "left" $HOME \\ 🤖\x7f\n', "encoder": ["a b", "-c"]},
]


@pytest.mark.parametrize("presets", [PRESETS, None])
@pytest.mark.parametrize("chosen", CHOICES)
def test_the_command_gives_the_same_settings(chosen, presets):
    settings = resolve(Example, chosen, presets=PRESETS)
    words = shlex.split(provenance(["run", "my data; x"], settings, presets)["command"])
    assert words[:3] == ["lamaudit", "run", "my data; x"]
    parser = argparse.ArgumentParser()
    add_settings(parser, Example)
    given = vars(parser.parse_args(words[3:]))
    del given["config"]
    assert resolve(Example, given, presets=PRESETS) == settings


@pytest.mark.parametrize("chosen", [*CHOICES, {"encoder": []}])
def test_the_saved_config_gives_the_same_settings(tmp_path, chosen):
    settings = resolve(Example, chosen, presets=PRESETS)
    path = tmp_path / "config.toml"
    path.write_text(config_text(provenance(["run"], settings)["settings"]), encoding="utf-8")
    assert resolve(Example, {}, path, PRESETS) == settings


def test_the_command_leaves_out_what_the_preset_implies_and_the_shard():
    settings = resolve(Example, {"preset": "quick", "shard": "1/4"}, presets=PRESETS)
    record = provenance(["run"], settings, PRESETS)
    assert record["command"] == "lamaudit run --preset quick"
    assert "shard" not in record["settings"] and "torch" in record["versions"]

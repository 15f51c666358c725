"""Translations that no released fixture reaches."""

import os

import pytest

from lamaudit.core.errors import InputError
from lamaudit.core.settings import resolve
from lamaudit.core.storage import upgrade
from lamaudit.sources.settings import ScoreSettings

DEFAULTS = (
    '{"steps":1000,"batch":16,"learning_rate":0.003,"weight_decay":0.0001,"algebra_weight":1.0,'
    '"bottleneck_weight":1.0,"code_tokens":7,"code_width":8,"codebook_size":32,"code_noise":0.0,'
    '"hidden_width":16,"network":"convolutional"}'
)


def test_a_method_is_found_under_the_hash_that_its_release_gave_it(tmp_path):
    (tmp_path / "store/usercode/0257aba3e303427b819b700f/abc").mkdir(parents=True)
    assert upgrade.method_identity(tmp_path, "alam", 32, DEFAULTS, 1) == "abc"
    assert upgrade.method_identity(tmp_path, "alam", 64, DEFAULTS, 1) is None


def test_a_stored_config_loses_the_settings_that_did_nothing_and_a_typed_one_is_refused(tmp_path):
    config = tmp_path / "config.toml"
    config.write_text("seeds=6\nrealisations=0\naction_margin=0.02\nsuccession_margin=0.05\ngap=3")
    assert resolve(ScoreSettings, {}, config).reading.gap == 3
    config.write_text("seeds = 6")
    with pytest.raises(InputError, match="unknown setting 'seeds'"):
        resolve(ScoreSettings, {}, config)


@pytest.mark.parametrize(("reported_at", "expected"), [(15, "bb"), (25, "aa")])
def test_the_version_that_was_used_last_is_adopted(tmp_path, reported_at, expected):
    (tmp_path / "report.json").write_text('{"format": 1, "provenance": {"recipe": "aa"}}')
    os.utime(tmp_path / "report.json", (reported_at, reported_at))
    for name, time in (("aa", 10), ("bb", 20)):
        (version := tmp_path / "store/usercode/source" / name).mkdir(parents=True)
        os.utime(version, (time, time))
    assert upgrade.file_identity(tmp_path, "source", tmp_path / "a.py", "train", []) == expected

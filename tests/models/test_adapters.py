"""What the adapters refuse before they import a checkout. See test_adapters_upstream.py."""

import pytest
import torch

from lamaudit.core.errors import InputError
from lamaudit.models.adapters.alam import attention_heads
from lamaudit.models.adapters.load import ADAPTERS, adapter_digest, load_adapter


def checkout_of(name, folder):
    marker = folder / ADAPTERS[name].code / ADAPTERS[name].marker
    marker.parent.mkdir(parents=True)
    marker.write_text("raise RuntimeError")
    torch.save({"weight": torch.ones(2)}, folder / "weights.pt")
    return marker


@pytest.mark.parametrize("name", ADAPTERS)
def test_wrong_paths_and_checkpoints_are_named(name, tmp_path):
    with pytest.raises(InputError, match=ADAPTERS[name].project):
        load_adapter(name, tmp_path, tmp_path / "weights.pt")
    checkout_of(name, tmp_path)
    with pytest.raises(InputError, match="--checkpoint"):
        load_adapter(name, tmp_path, tmp_path / "absent.pt")
    with pytest.raises(InputError, match="is not a checkpoint of"):
        load_adapter(name, tmp_path, tmp_path / "weights.pt")


def test_the_digest_covers_code_weights_config_and_size(tmp_path):
    marker, file = checkout_of("alam", tmp_path), tmp_path / "weights.pt"
    digests = [adapter_digest("alam", tmp_path, file), adapter_digest("alam", tmp_path, file, 196)]
    for changed in (marker, file, tmp_path / "config.yaml"):
        changed.write_text("other")
        digests.append(adapter_digest("alam", tmp_path, file))
    assert len(set(digests)) == 5
    file.rename(tmp_path / "pytorch_model.bin")
    assert adapter_digest("alam", tmp_path, tmp_path) == digests[-1]


def test_alams_heads_are_read_and_not_guessed(tmp_path):
    file, config = tmp_path / "pytorch_model.bin", tmp_path / "config.yaml"
    assert attention_heads(file, 768) == 12
    with pytest.raises(InputError, match="num_heads"):
        attention_heads(file, 384)
    config.write_bytes(b"\xef\xbb\xbfmodel:\r\n  # num_heads: 2\r\n  num_heads: '8'  # wider\r\n")
    assert attention_heads(file, 768) == 8
    for text in ("num_heads: 7", "num_heads: 8\ndecoder:\n  num_heads: 4", "num_heads: ${heads}"):
        config.write_text(text)
        with pytest.raises(InputError, match="num_heads"):
            attention_heads(file, 768)

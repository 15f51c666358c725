"""What the adapters refuse before they import a checkout. See test_adapters_upstream.py."""

import pytest
import torch

from lamaudit.core.errors import InputError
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


def test_the_digest_covers_code_weights_and_size(tmp_path):
    marker, file = checkout_of("lapa", tmp_path), tmp_path / "weights.pt"
    digests = [adapter_digest("lapa", tmp_path, file), adapter_digest("lapa", tmp_path, file, 196)]
    for changed in (marker, file):
        changed.write_text("other")
        digests.append(adapter_digest("lapa", tmp_path, file))
    assert len(set(digests)) == 4

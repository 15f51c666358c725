"""Each adapter against its makers' own inference, with random weights at a reduced size."""

import numpy as np
import pytest
import torch
from support.footage import as_states
from support.upstream import given_path, makers_result, process_state, real_frames, relative_error

from lamaudit.core.errors import InputError
from lamaudit.features.frame_store import FrameStore
from lamaudit.models.adapters.load import adapter_digest, load_adapter

pytestmark = pytest.mark.release


@pytest.mark.parametrize("case", ["lapa", "lapa_2_tokens", "lapa_16_tokens", "univla"])
def test_codes_equal_the_makers(case, shared_data, tmp_path):
    name, file = case.partition("_")[0], tmp_path / "weights.pt"
    checkout = given_path(f"LAMAUDIT_{name.upper()}_CHECKOUT")
    frames = real_frames(shared_data, 6, step=30)
    expected = makers_result(case, checkout, tmp_path, frames)
    assert len(np.unique(expected["ids"], axis=0)) > 2

    before, random_state, hub = process_state(checkout), torch.get_rng_state(), torch.hub.load
    model = load_adapter(name, checkout, file)
    assert process_state(checkout) == before
    assert torch.equal(torch.get_rng_state(), random_state) and torch.hub.load is hub

    store = FrameStore(as_states(frames, [(t, t + 1) for t in range(5)]), model.pixels.size)
    images = torch.from_numpy(store[range(6)][:, 0]).permute(0, 3, 1, 2) / 255
    found = {level: code.numpy() for level, code in model(images[:-1], images[1:]).items()}
    assert next(iter(found)) == "quantised"
    assert np.array_equal(found["ids"], expected["ids"])
    assert found["ids"].max() < model.codebook_size
    for level in ("continuous", "quantised"):
        assert found[level].shape == expected[level].shape
        print(case, level, error := relative_error(found[level], expected[level]))
        assert error < 1e-4
    with pytest.raises(InputError, match="one camera"):
        model(images.repeat(1, 2, 1, 1), images.repeat(1, 2, 1, 1))

    whole = adapter_digest(name, checkout, file)
    content = torch.load(file)
    weights = content.get("state_dict", content)
    del weights[next(key for key in weights if "enc" in key and key.endswith("weight"))]
    torch.save(content, file)
    assert adapter_digest(name, checkout, file) != whole
    with pytest.raises(InputError, match="1 missing"):
        load_adapter(name, checkout, file)

"""Each adapter against its makers' own inference, with random weights at a reduced size.

Set the variables that support/upstream.py names, and run ``pytest -s -m release`` on this file.
On a CPU, ids were equal, and codes and predicted frames within a relative 1e-6, at these commits:
LAPA 46aca51; UniVLA 0ab9e9d, with 3 of 12 blocks of dinov2 b8931f7; ALAM e2c8b98, of which only
the three model files were had; AdaWorld fe3701e; DreamDojo 02f119b. The last two resize with other
filters, so they are compared on their loaders' frames, from which ours differ by 0.7% and 0.2%.

The checkpoint layouts were tried as written by ema-pytorch 0.8.3, Accelerate 1.16.0, Lightning
2.6.6 and DeepSpeed 0.20.4, in one process on a CPU.
"""

import numpy as np
import pytest
import torch
from support.footage import as_states
from support.upstream import given_path, makers_result, process_state, real_frames, relative_error

from lamaudit.core.errors import InputError
from lamaudit.models.adapters.load import ADAPTERS, adapter_digest, load_adapter
from lamaudit.models.observations import observations

pytestmark = pytest.mark.release

LEVELS = {
    "lapa": ["quantised", "continuous", "ids"],
    "univla": ["quantised", "continuous", "ids"],
    "alam": ["continuous", "quantised", "ids"],
    "adaworld": ["mean"],
    "dreamdojo": ["mean"],
}


@pytest.mark.parametrize("case", [*LEVELS, "lapa_2_tokens", "lapa_16_tokens"])
def test_codes_equal_the_makers(case, shared_data, tmp_path):
    name, file = case.partition("_")[0], tmp_path / "weights.pt"
    checkout = given_path(f"LAMAUDIT_{name.upper()}_CHECKOUT")
    frames = real_frames(shared_data, 6, step=30)
    if name == "dreamdojo":
        frames = frames[:, :180]  # The recording is 4 to 3 already, and would not be cropped.
    expected = makers_result(case, checkout, tmp_path, frames)

    before, random_state, hub = process_state(checkout), torch.get_rng_state(), torch.hub.load
    model = load_adapter(name, checkout, file, image_size=ADAPTERS[name].image_size)
    assert process_state(checkout) == before
    assert torch.equal(torch.get_rng_state(), random_state) and torch.hub.load is hub

    states = as_states(frames, [(t, t + 1) for t in range(5)])
    images = observations(states, model.pixels)[0](np.arange(6))
    if "input" in expected:
        # Their resizing filter is not Pillow's, so the frames and the model are compared apart.
        print(case, "input", error := relative_error(images.numpy(), expected["input"]))
        assert error < 0.01
        images = torch.from_numpy(expected["input"])
    found = model(images[:-1], images[1:])
    assert list(found) == LEVELS[name]
    if "predicted" in expected:
        found["predicted"] = model.predict(images[:-1], found[LEVELS[name][0]])
    if "ids" in found:
        assert len(np.unique(expected["ids"], axis=0)) > 2
        assert np.array_equal(found.pop("ids"), expected["ids"])
        assert expected["ids"].max() < model.codebook_size
    for level, values in found.items():
        assert values.shape == expected[level].shape
        print(case, level, error := relative_error(values.numpy(), expected[level]))
        assert error < 1e-4
        # Random weights give much the same for any pair: another pair's values must not pass.
        assert relative_error(values.roll(1, 0).numpy(), expected[level]) > 1e-3
    assert getattr(model.inner, "mu_record", None) is None
    with pytest.raises(InputError, match="one camera"):
        model(images.repeat(1, 2, 1, 1), images.repeat(1, 2, 1, 1))

    whole = adapter_digest(name, checkout, file)
    content = torch.load(file)
    weights = content.get("state_dict", content)
    del weights[next(key for key in weights if "enc" in key and key.endswith("weight"))]
    torch.save(content, file)
    assert adapter_digest(name, checkout, file) != whole
    with pytest.raises(InputError, match="1 missing"):
        load_adapter(name, checkout, file, image_size=ADAPTERS[name].image_size)

"""The change of a pretrained encoder's patch tokens, averaged over a 4 x 4 grid.

The weights and the arithmetic are bfloat16. Each frame is encoded once, and kept in the cache.
"""

import numpy as np
import torch

import lamaudit
from lamaudit.core.hashing import digest
from lamaudit.core.storage.store import Entry, Store
from lamaudit.features.cache import cache_folder
from lamaudit.features.encoders.hub import hub_encoder
from lamaudit.features.encoders.hub_networks import load_network
from lamaudit.features.encoders.network import pack_linear_layers
from lamaudit.features.settings import EncoderSettings

GRID = 4


class TokenDifference:
    pixels = lamaudit.Pixels((224, 224), layout="hwc", scale="byte")

    def __init__(self, name):
        self.encoder = hub_encoder(name, EncoderSettings(), cache_folder())
        self.network = load_network(self.encoder.files[0].parent, self.encoder.clip_length)
        self.network.module.eval().to(torch.bfloat16)
        pack_linear_layers(self.network.module, torch.bfloat16, "cpu")
        self.store = Store(cache_folder() / "leaderboard" / self.encoder.identity)

    @torch.no_grad()
    def _encoded(self, frame):
        prepare = self.encoder.preprocessing
        colours = (prepare(frame) / 255 - prepare.mean) / prepare.std
        picture = torch.tensor(colours, dtype=torch.bfloat16).permute(2, 0, 1)
        # A video model sees the frame repeated, as the shortest clip that it takes.
        tokens = self.network.tokens(picture.repeat(1, self.encoder.clip_length, 1, 1, 1))
        cell = prepare.crop // self.network.patch // GRID
        patches = tokens[0, self.network.leading :].float().view(GRID, cell, GRID, cell, -1)
        return patches.mean(dim=(1, 3)).flatten(0, 1).numpy()

    def features(self, frame):
        key = digest(frame)
        if not self.store.has(key):
            self.store.write(key, Entry({"grid": self._encoded(frame)}))
        return self.store.read(key).arrays["grid"]

    def __call__(self, source, target):
        ends = zip(source.cpu().numpy(), target.cpu().numpy(), strict=True)
        return torch.from_numpy(np.stack([self.features(b) - self.features(a) for a, b in ends]))


def dinov2_small():
    return TokenDifference("facebook/dinov2-small")


def dinov2_base():
    return TokenDifference("facebook/dinov2-base")


def vjepa2():
    return TokenDifference("facebook/vjepa2-vitl-fpc64-256")

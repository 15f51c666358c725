"""The time of one step of fine-tuning LIBERO's policy and of pretraining its backbone.

python benchmarks/policy_step.py --device cuda:0 [--precision bfloat16] [--no-cuda-graphs]
"""

import argparse
import time

import numpy as np
import torch

from lamaudit.policy.arms import ALGEBRA
from lamaudit.policy.cloning import cloning_trainer
from lamaudit.policy.demonstrations import Demonstrations, frame_pairings
from lamaudit.policy.networks.transformer import TransformerPolicy
from lamaudit.policy.pretraining import pretraining_trainer
from lamaudit.policy.settings import BENCHMARK_PRESETS, PolicySettings

DEMONSTRATIONS, LENGTH, WARM_UP = 10, 125, 5


def milliseconds(trainer, batches):
    """The mean time of a step, after the steps that warm up and capture it."""
    for some in (batches[:WARM_UP], batches[WARM_UP:]):
        start = time.perf_counter()
        [trainer.step(batch) for batch in some][-1].item()  # Waits for the device.
    return 1000 * (time.perf_counter() - start) / len(some)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--image-size", type=int, default=128)
    parser.add_argument("--precision", default="float32")
    parser.add_argument("--cuda-graphs", action=argparse.BooleanOptionalAction, default=True)
    options = vars(parser.parse_args())
    settings = PolicySettings(**{**BENCHMARK_PRESETS["libero-goal"]["paper"], **options})
    rng, frames = np.random.default_rng(0), DEMONSTRATIONS * LENGTH
    size, device = settings.image_size, settings.execution.device
    data = Demonstrations(
        rng.integers(0, 256, (frames, 2, size, size, 3), np.uint8),
        rng.standard_normal((frames, 9), np.float32),
        rng.uniform(-1, 1, (frames, 7)).astype(np.float32),
        np.full(DEMONSTRATIONS, LENGTH),
    )

    def batches(examples, batch):
        return torch.tensor(
            rng.integers(examples, size=(WARM_UP + settings.pretraining.steps, batch))
        ).to(device)

    policy = TransformerPolicy(torch.zeros(768), 2, data.image_size, (7, 2), 7).to(device)
    trainer = cloning_trainer(policy, data, settings)
    took = milliseconds(trainer, batches(frames, settings.cloning.policy_batch))
    print(f"fine-tuning: {took:.1f} ms")
    pairings = frame_pairings("noise", data, ["train"] * DEMONSTRATIONS, settings.pretraining)
    trainer, examples, _ = pretraining_trainer(pairings, data.images, ALGEBRA, 0, settings, device)
    took = milliseconds(trainer, batches(examples, settings.pretraining.batch))
    print(f"pretraining: {took:.1f} ms")


if __name__ == "__main__":
    main()

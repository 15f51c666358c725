"""The example benchmark, and ways in which a benchmark goes wrong."""

import os
import runpy
import time
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples" / "reaching_benchmark.py"
_example = runpy.run_path(str(EXAMPLE))
Table = _example["Table"]


class Reaching(_example["Reaching"]):
    def __init__(self, table=None, tasks=("reach",)):
        self.table, self.tasks = table or Table, tasks

    def simulator(self, task):
        return self.table()


class Hanging(Table):
    def step(self, action):
        time.sleep(600)


class Crashing(Table):
    def step(self, action):
        os._exit(7)


class Raising(Table):
    def step(self, action):
        raise RuntimeError("the table tipped over")


class HalfBuilt(Table):
    """Fails as robosuite does: its destructor has the last word."""

    def __init__(self):
        raise ValueError("invalid literal for int()")

    def __del__(self):
        self.context.free()


class NamingItsGpu(Table):
    def reset(self, episode):
        raise RuntimeError(f"sees [{os.environ['CUDA_VISIBLE_DEVICES']}]")


class Cropped(Table):
    def observe(self):
        images, proprio = super().observe()
        return images[:, 1:], proprio


def demonstrations(count):
    # Here, since it loads torch, which each simulator's process would wait for.
    from lamaudit.policy.demonstrations import Demonstrations

    return Demonstrations.gather(Reaching().demonstrations("reach", count), count, "reach")

"""A model of frames that waits 5 ms a pair and uses no core, as a host does for a GPU.

python benchmarks/commands.py score DATA --model benchmarks/sleeping_model.py:encode --out NEW

With NO_SLEEP=1 it only counts its time, for adding to the CPU seconds on a busy machine.
"""

import atexit
import os
import sys
import time
from collections import Counter

import lamaudit

SECONDS_A_PAIR = 0.005
SEEN = Counter()


def encode(source, target):
    SEEN["pairs"] += len(source)
    time.sleep(0 if os.environ.get("NO_SLEEP") else SECONDS_A_PAIR * len(source))
    return (target[..., 16::32, 16::32] - source[..., 16::32, 16::32]).flatten(1)


@atexit.register
def tell():
    own = SECONDS_A_PAIR * SEEN["pairs"]
    print(f"The model took {own:.1f} s for {SEEN['pairs']:,} pairs.", file=sys.stderr)


encode.pixels = lamaudit.Pixels((224, 224))

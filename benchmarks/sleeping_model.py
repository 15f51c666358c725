"""A model of frames that waits 5 ms a pair and uses no core, as a host does for a GPU.

python benchmarks/commands.py score DATA --model benchmarks/sleeping_model.py:encode --out NEW
"""

import atexit
import sys
import time
from collections import Counter

import lamaudit

SECONDS_A_PAIR = 0.005
SEEN = Counter()


def encode(source, target):
    start = time.perf_counter()
    code = (target[..., 16::32, 16::32] - source[..., 16::32, 16::32]).flatten(1)
    time.sleep(max(0, start + SECONDS_A_PAIR * len(code) - time.perf_counter()))
    SEEN.update(pairs=len(code), seconds=time.perf_counter() - start)
    return code


@atexit.register
def tell():
    print("The model took {seconds:.1f} s for {pairs:,} pairs.".format_map(SEEN), file=sys.stderr)


encode.pixels = lamaudit.Pixels((224, 224))

"""A model of frames that waits 5 ms a pair and uses no core, as a host does for a GPU.

python benchmarks/commands.py score DATA --model benchmarks/sleeping_model.py:encode --out NEW
"""

import time

import lamaudit

SECONDS_A_PAIR = 0.005


def encode(source, target):
    time.sleep(SECONDS_A_PAIR * len(source))
    return (target[..., 16::32, 16::32] - source[..., 16::32, 16::32]).flatten(1)


encode.pixels = lamaudit.Pixels((224, 224))

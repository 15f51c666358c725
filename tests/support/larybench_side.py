"""Loads what `lamaudit encode` wrote with LARYBench's own code, from the lists that its CLI names.

Arguments: its checkout, the data's root, the folder of codes, and those of `lary.cli regress`.
"""

import json
import os
import sys
from pathlib import Path
from unittest import mock

import numpy as np

checkout, root, out, *arguments = sys.argv[1:]
sys.path.insert(0, checkout)
os.environ.update(DATA_DIR=root, LARY_LA_DIR=out, LARY_LOG_DIR=out, LARY_ROOT=checkout)
# Its loader uses none of these: they log, launch and draw, or belong to its diffusion probe.
for name in (
    *("wandb", "accelerate", "accelerate.utils", "diffusers", "diffusers.optimization"),
    *("regression.dit", "prettytable", "matplotlib", "matplotlib.pyplot", "matplotlib.image"),
):
    sys.modules[name] = mock.MagicMock()

from lary import cli  # noqa: E402
from regression import main as probe  # noqa: E402

sys.argv = ["lary", "regress", *arguments, "--model-type", "mlp"]
with mock.patch("subprocess.run") as launch, mock.patch("socket.socket"):
    cli.main()
words = launch.call_args.args[0]
dataset, stride = (words[words.index(flag) + 1] for flag in ("--dataset", "--stride"))
width, rows = probe.get_action_dim(dataset), []
os.chdir(out)
for flag in {"--train_csv", "--val_csv", "--val_unseen_csv"} & set(words):
    path = Path(words[words.index(flag) + 1]).name
    unit = {"action_mean": np.zeros(width), "action_std": np.ones(width)}
    for tokens, action, source, *_ in probe.ActionExpertDataset(path, dataset, int(stride), **unit):
        relative = probe.to_action_target(action.numpy(), width, "relative")
        found = {"tokens": tokens, "absolute": action, "relative": relative}
        rows.append({"source": source, **{name: one.tolist() for name, one in found.items()}})
Path("loaded.json").write_text(json.dumps(rows))

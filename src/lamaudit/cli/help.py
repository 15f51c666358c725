"""Each command's ``--help``, which is short, and its ``--help-all``, which lists every setting."""

from __future__ import annotations

import argparse
import textwrap
from typing import NamedTuple

_WIDTH = 78

_DATA = "gap gap-seconds camera max-recordings"


class _Help(NamedTuple):
    """The text of one command's help.

    Attributes:
        examples: Three command lines, without the leading ``lamaudit``.
        common: The flags that most runs need, which ``--help`` shows beside the required ones.
    """

    description: str
    examples: tuple[str, str, str]
    common: str = ""


_HELP = {
    "demo": _Help(
        "Train two small models on simulated video, say which learned the action, and write a "
        "report. It needs no data and no network.",
        ("demo", "demo --seeds 3 --out runs/first", "demo --paper"),
        "out paper seeds steps device workers",
    ),
    "inspect": _Help(
        "Say what was read from the data, what was left out, and what is doubtful. It encodes "
        "nothing, so run it before an audit.",
        (
            "inspect recordings/",
            "inspect recordings/ --camera wrist --contact-sheet frames.png",
            "inspect features.npz --json",
        ),
        f"json contact-sheet {_DATA} action segments",
    ),
    "extract": _Help(
        "Encode the frames with a frozen encoder, and write one features file that every other "
        "command reads.",
        (
            "extract recordings/ --out features.npz",
            "extract recordings/ --gap 10 --camera wrist --out wrist.npz",
            "extract videos/ --segments steps.csv --encoder pixels --out steps.npz",
        ),
        f"encoder {_DATA} segments overwrite device workers",
    ),
    "run": _Help(
        "Train models on real and on destroyed pairings of your data, and report what they "
        "learned. With --recipe it trains your model; without, lamaudit's reference models. "
        "Repeating a command resumes it; with a recipe, add --resume or --fresh.",
        (
            "run recordings/ --gap 10 --out runs/reference",
            "run features.npz --recipe train.py:train --out runs/mine",
            "run features.npz --preset paper --executor slurm --gpus 1 --out runs/all",
        ),
        "recipe resume fresh method recipe-args sweep objectives preset seeds questions steps "
        "gap camera max-recordings encoder pictures device workers config",
    ),
    "score": _Help(
        "Say what the codes of trained models carry, and which model to pick. Nothing is trained.",
        (
            "score recordings/ --model model.py:load --checkpoint last.pt --out runs/a",
            "score recordings/ --model model.py:load --checkpoint ckpt/*.pt --out runs/b",
            "score features.npz --model vq=vq.py:model vae=vae.py:model --out runs/c",
        ),
        "checkpoint compare-by checkout held-out test-recordings gap camera max-recordings "
        "encoder pictures device config",
    ),
    "bench": _Help(
        "Score a trained model on a fixed, simulated suite: how much of the action is read from "
        "its code, also under distractors, and how it stands against the baselines. It needs no "
        "data of yours.",
        (
            "bench --model model.py:load --checkpoint last.pt --out runs/arm",
            "bench --suite dots-v1 --model model.py:encode --out runs/dots",
            "bench --export episodes --out data/arm",
        ),
        "suite model checkpoint checkout name trained-on-episodes codes export encoder device",
    ),
    "encode": _Help(
        "Write a trained model's code for every transition, with an index of the pairs. For one of "
        "LARYBench's regression lists, write the files that its own probe reads. Repeating a "
        "command resumes it.",
        (
            "encode recordings/ --gap 10 --model model.py:load --out codes/a",
            "encode features.npz --model m.py:load --checkpoint last.pt --out codes/b",
            "encode data/calvin_metadata_train.csv --model m.py:load --out codes/c",
        ),
        f"checkpoint checkout name {_DATA} stride videos encoder overwrite device config",
    ),
    "check": _Help(
        "Try a model or a recipe on tiny data, and say what would spoil an audit.",
        (
            "check model.py:Model",
            "check train.py:train --feature-size 384",
            "check model.py:load --checkpoint last.pt --data recordings/",
        ),
        "checkpoint checkout recipe-args data feature-size cameras device",
    ),
    "plan": _Help(
        "For training that lamaudit cannot call: write which frames pair with which in each run, "
        "and which pairs to encode afterwards. Finish with `lamaudit collect`.",
        (
            "plan recordings/ --out plans/full",
            "plan recordings/ --questions certificate --seeds 1 --out plans/cheap",
            "plan recordings/ --queries-only --out plans/trained",
        ),
        "seeds questions objectives steps existing queries-only models own-sampler gap camera "
        "config",
    ),
    "collect": _Help(
        "Finish a plan's audit from the files of codes that have come back. Repeat it as more "
        "arrive.",
        (
            "collect plans/full",
            "collect plans/full --name ours",
            "collect plans/full --composition rotation",
        ),
        "name compare-by composition codebook-size pictures workers",
    ),
    "seeds": _Help(
        "Compare the arms in any table of scores, paired by seed, and say how many seeds would "
        "settle the comparison.",
        (
            "seeds scores.csv --compare ours baseline",
            "seeds scores.csv --compare ours baseline --smallest-effect 2",
            "seeds errors.csv --compare ours baseline --log --out runs/seeds",
        ),
        "compare gains margin smallest-effect log where json out",
    ),
    "policy": _Help(
        "Clone policies and roll them out in a simulator. With --model they learn its codes and a "
        "few labels; without, they start from backbones pretrained under each objective. "
        "Repeating a command resumes it.",
        (
            "policy metaworld --preset quick --out runs/pilot",
            "policy libero-goal --preset paper --cost-only --out runs/goal",
            "policy metaworld --model m.py:load --checkpoint last.pt --out runs/mine",
        ),
        "model checkpoint labels gap preset task arms backbone seeds episodes demo-folder "
        "cost-only pictures device workers config",
    ),
    "report": _Help(
        "Make the report of a finished run again, or put several runs side by side. It reads "
        "results.csv and report.json alone, and trains nothing.",
        ("report runs/mine", "report runs/a runs/b --out runs/both", "report runs/* --out all"),
        "out",
    ),
    "status": _Help(
        "Say which jobs of a run are done, running, queued or failed. It works from any machine "
        "that sees the folder, while the run goes on.",
        ("status runs/mine", "status runs/mine --json", "status plans/full"),
        "json",
    ),
}


class _Formatter(argparse.RawDescriptionHelpFormatter):
    def __init__(self, prog: str) -> None:
        super().__init__(prog, max_help_position=26, width=_WIDTH)


def help_text(parser: argparse.ArgumentParser, name: str, *, everything: bool) -> str:
    """The help of the command ``name``, whose arguments ``parser`` holds."""
    text = _HELP[name]
    examples = "".join(f"\n  lamaudit {example}" for example in text.examples)
    shown = argparse.ArgumentParser(
        prog=parser.prog,
        description=f"{textwrap.fill(text.description, _WIDTH)}\n\nexamples:{examples}",
        epilog=None if everything else f"{parser.prog} --help-all lists every setting.",
        formatter_class=_Formatter,
        add_help=False,
    )
    needed, common = [], text.common.split()
    for group in parser._action_groups:
        into = shown.add_argument_group(group.title) if everything else shown._optionals
        for action in group._group_actions:
            flag = action.option_strings[0].removeprefix("--") if action.option_strings else ""
            required = action.required or not flag
            if required:
                needed.append(f"{flag and '--'}{flag} {action.metavar or flag.upper()}".strip())
            if required or flag in common or everything:
                into._add_action(action)
    shown.usage = " ".join([parser.prog, *needed, "[flags]"])
    return shown.format_help()

"""``--help`` is short and its examples parse; ``--help-all`` lists what has an effect."""

import os
import re
import shlex
import subprocess
import sys

import pytest

from lamaudit.cli.commands import COMMANDS
from lamaudit.cli.help import _HELP
from lamaudit.cli.main import _parse, main


def shown(capsys, *words):
    with pytest.raises(SystemExit) as ended:
        main(words)
    assert ended.value.code == 0
    return capsys.readouterr().out


def flags(text):
    return set(re.findall(r"^  --([a-z-]+)", text, re.MULTILINE))


@pytest.mark.parametrize("command", COMMANDS)
def test_help(command, capsys):
    short, whole = (shown(capsys, command, flag) for flag in ("--help", "--help-all"))
    assert len(short.splitlines()) <= 70
    examples = re.findall(r"^  lamaudit (.+)", short, re.MULTILINE)
    assert len(examples) == 3
    for example in examples:
        assert callable(_parse(shlex.split(example)).execute)
    assert set(_HELP[command].common.split()) <= flags(short) <= flags(whole)


@pytest.mark.parametrize(
    "words",
    ["score d --model m --out o --seeds 3", "plan d --out o --pictures", "collect d --device cpu"],
)
def test_a_flag_that_would_have_no_effect_is_refused(words, capsys):
    assert main(words.split()) == 2
    assert "unrecognized arguments" in capsys.readouterr().err


def test_run_lists_the_flags_of_every_kind_of_run(capsys):
    assert {"families", "sweep", "image-size", "resume"} <= flags(
        shown(capsys, "run", "--help-all")
    )
    assert len(flags(shown(capsys, "run", "--help-all"))) > 80


def test_a_closed_pipe_ends_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    words = [sys.executable, "-m", "lamaudit", "run", "--help-all"]
    done = subprocess.run(words, stdout=writer, stderr=subprocess.PIPE, check=False)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")

"""The entry point. Each command's module has ``configure(parser)`` and ``execute(arguments)``."""

from __future__ import annotations

import argparse
import importlib
import sys
from collections.abc import Sequence
from typing import NoReturn

from lamaudit import __version__
from lamaudit.core.errors import InputError, LamauditError

COMMANDS = {
    "demo": "Audit simulated worlds, offline.",
    "inspect": "Say what was read, dropped and doubted; encodes nothing.",
    "extract": "Write frozen features to a file.",
    "run": "Run the audit, on the reference models or on your training recipe.",
    "score": "Score a trained model, without retraining.",
    "check": "Try a model or recipe on tiny data, and say what is wrong.",
    "plan": "Write pairings and queries for training elsewhere.",
    "collect": "Finish the audit from the codes that come back.",
    "seeds": "Paired effects and the seed budget, from a table of results.",
    "policy": "Run the downstream policy study.",
    "report": "Rebuild or merge reports, without training.",
    "status": "Show which cells are done, running and failed.",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(message, f"See: {self.prog} --help")


def _parse(words: list[str]) -> argparse.Namespace:
    parser = _Parser(
        prog="lamaudit",
        description="Audit what a latent action model's algebraic errors do and do not show.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"lamaudit {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        # Only the chosen command is imported, which keeps --help quick.
        if words[:1] == [name]:
            module = importlib.import_module(f"lamaudit.cli.{name}")
            module.configure(command)
            command.set_defaults(execute=module.execute)
            return command.parse_args(words[1:])
    return parser.parse_args(words or ["--help"])


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command. Returns 0 when done, 1 for failed cells, 2 for bad input."""
    try:
        arguments = _parse(list(sys.argv[1:] if argv is None else argv))
        return int(arguments.execute(arguments))
    except LamauditError as error:
        print(f"lamaudit: {error}", file=sys.stderr)
        return error.exit_status
    except KeyboardInterrupt:
        print("lamaudit: interrupted. Repeat the command to resume.", file=sys.stderr)
        return 130

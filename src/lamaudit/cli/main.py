"""The entry point: it picks the command, and turns errors into an exit status."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from lamaudit import __version__
from lamaudit.cli.commands import COMMANDS
from lamaudit.cli.help import help_text
from lamaudit.core.errors import InputError, LamauditError
from lamaudit.core.terminal.tracebacks import error_text

_CLOSED_PIPE = 141
"""The exit status of a process that SIGPIPE ends."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(message, f"See: {self.prog} --help")


def _parse(words: list[str]) -> argparse.Namespace:
    parser = _Parser(
        prog="lamaudit",
        description="Find out what the codes of a latent action model carry, and what it learned.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"lamaudit {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, configure in COMMANDS.items():
        summary = configure.__doc__
        command = commands.add_parser(name, help=summary, allow_abbrev=False, add_help=False)
        # Only the chosen command's settings are imported, which keeps --help quick.
        if words[:1] == [name]:
            command.set_defaults(execute=configure(command))
            if asked := {"-h", "--help", "--help-all"} & set(words):
                print(
                    help_text(command, name, everything="--help-all" in asked), end="", flush=True
                )
                raise SystemExit(0)
            return command.parse_args(words[1:])
    return parser.parse_args(words or ["--help"])


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command. Returns 0 when done, 1 for failed cells, 2 for bad input."""
    try:
        arguments = _parse(list(sys.argv[1:] if argv is None else argv))
        status = int(arguments.execute(arguments))
        sys.stdout.flush()
        return status
    except BrokenPipeError:
        # The reader has gone, as `head` does. Python would fail again on flushing at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _CLOSED_PIPE
    except LamauditError as error:
        print(f"lamaudit: {error_text(error)}", file=sys.stderr)
        return error.exit_status
    except KeyboardInterrupt:
        print(
            "lamaudit: interrupted. Repeat the command to resume.",
            file=sys.stderr,
        )
        return 130

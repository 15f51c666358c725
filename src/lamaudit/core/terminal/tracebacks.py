"""Errors as they are shown: the user's own frames, without lamaudit's around them."""

from __future__ import annotations

import sysconfig
from pathlib import Path
from traceback import FrameSummary, StackSummary, TracebackException

from lamaudit.core.errors import LamauditError

_PACKAGE = Path(__file__).parents[2]
_STANDARD = sysconfig.get_path("stdlib")
_INSTALLED = {"site-packages", "dist-packages"}


def _is_ours(frame: FrameSummary) -> bool:
    return Path(frame.filename).is_relative_to(_PACKAGE)


def is_users_file(path: Path) -> bool:
    """Whether a file lies outside Python, installed packages and lamaudit."""
    is_installed = not _INSTALLED.isdisjoint(path.parts)
    return not (is_installed or path.is_relative_to(_PACKAGE) or path.is_relative_to(_STANDARD))


def _is_users(frame: FrameSummary) -> bool:
    # A dataclass's generated methods are in "<string>".
    generated = frame.filename.startswith(("<frozen ", "<string>"))
    return not generated and is_users_file(Path(frame.filename))


def _from_users_code(stack: StackSummary) -> StackSummary:
    """The frames from the user's first on. lamaudit's stay only where it raised the error."""
    own = [place for place, frame in enumerate(stack) if _is_users(frame)]
    if not own:
        return stack
    between = [frame for frame in stack[own[0] : own[-1]] if not _is_ours(frame)]
    return StackSummary.from_list([*between, *stack[own[-1] :]])


def _formatted(shown: TracebackException) -> str:
    link: TracebackException | None = shown
    while link is not None:
        link.stack = _from_users_code(link.stack)
        link = link.__cause__ or link.__context__
    return "".join(shown.format()).rstrip()


def error_text(error: BaseException) -> str:
    """What went wrong, and then the traceback that helps to mend it.

    An error that lamaudit raised on purpose has a traceback only if the user's code caused it.
    Any other has one, which is whole where none of the user's code took part.
    """
    cause: BaseException | None = error
    while isinstance(cause, LamauditError):
        cause = cause.__cause__
    on_purpose = cause is not error
    headline = str(error) if on_purpose else f"{type(error).__name__}: {error}".removesuffix(": ")
    if cause is None or cause.__traceback__ is None:
        return headline
    shown = TracebackException.from_exception(cause)
    if on_purpose and not any(map(_is_users, shown.stack)):
        return headline
    return f"{headline}\n\n{_formatted(shown)}"

"""The questions that an audit answers, one file each."""

from __future__ import annotations

import importlib
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Literal

ABOUT_THE_CODE = ("informative", "leakage", "action-content", "transfer")
"""The questions that a trained model answers as it is, without retraining."""

_NAMES = ("constraint", "certificate", "succession", "action", *ABOUT_THE_CODE)
"""Every question, in the report's order. Each is ``QUESTION`` in the file of its name."""

ABOUT_THE_LOSS = ("constraint", "certificate", "action")
"""The questions that cannot be asked of a model that has no algebraic loss."""

# The type of a setting that names a question. mypy cannot read a Literal built at run time.
if TYPE_CHECKING:
    from lamaudit.questions.question import Question

    QuestionName = str
else:
    QuestionName = Literal[_NAMES]


class _Questions(Mapping[str, "Question"]):
    """Imports a question when it is first used, so that ``--help`` loads no numpy."""

    def __getitem__(self, name: str) -> Question:
        if name not in _NAMES:
            raise KeyError(name)
        question: Question = importlib.import_module(
            f".{name.replace('-', '_')}", __name__
        ).QUESTION
        return question

    def __iter__(self) -> Iterator[str]:
        return iter(_NAMES)

    def __len__(self) -> int:
        return len(_NAMES)


QUESTIONS: Mapping[str, Question] = _Questions()

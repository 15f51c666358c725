"""The user's training function, and how it is called."""

from __future__ import annotations

import inspect
from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from lamaudit.core.errors import InputError
from lamaudit.core.notices import Notice
from lamaudit.core.settings import flag
from lamaudit.models.protocol import Pixels, context_of, declared_context, pixels_of
from lamaudit.models.settings import TrainingSettings
from lamaudit.sources.settings import RecipeOptions
from lamaudit.usercode.user_code import UserCode, parameters, seeded

OPTIONS = ("steps", *RecipeOptions.model_fields)
_DEFAULTS = {name: TrainingSettings.model_fields[name].default for name in OPTIONS}
_CONTRACT = "A recipe is `def train(data, objective, seed)`, and returns a model."


@dataclass(frozen=True, eq=False)
class UserRecipe:
    """``function(data, objective, seed, **options) -> model``.

    Attributes:
        pixels: The frames that it trains on; None for features.
        takes: Its further parameters, and whether each must be given.
        by_name: Whether it names ``objective`` and ``seed``, which may then stand in any order.
        context: How many frames it takes before a source.
    """

    code: UserCode
    pixels: Pixels | None
    takes: Mapping[str, bool]
    by_name: bool
    context: int = 0

    @classmethod
    def of(cls, code: UserCode) -> UserRecipe:
        function = code.load()
        named, known = parameters(function), (*OPTIONS, "checkpoints", "device")
        rest = list(named)[1:]
        by_name = {"objective", "seed"} <= set(rest)
        arm = {"objective", "seed"} if by_name else set(rest[:2])
        if len(arm) < 2 or arm & set(known):
            raise InputError("does not take data, an objective and a seed", _CONTRACT, code.label)
        takes = {name: named[name] for name in rest if name not in arm}
        if unknown := [name for name, needed in takes.items() if needed and name not in known]:
            remedy = f"Give it a default. The others that lamaudit can pass: {', '.join(known)}."
            raise InputError(f"needs the parameter {unknown[0]!r}", remedy, code.label)
        return cls(code, pixels_of(function), takes, by_name, declared_context(function))

    def options(self, given: Mapping[str, Any], checkpoints: Sequence[int] = ()) -> dict[str, Any]:
        """Its keyword arguments: what was set, and a default for what it cannot do without."""
        if checkpoints and "checkpoints" not in self.takes:
            remedy = "Give it that parameter, and make it yield the model at each of those steps."
            raise InputError("does not take `checkpoints`", remedy, self.code.label)
        values = {**given, "steps": given.get("steps") or max(checkpoints, default=None)}
        options = {
            name: _DEFAULTS[name] if value is None else value
            for name in OPTIONS
            if name in self.takes and ((value := values.get(name)) is not None or self.takes[name])
        }
        if checkpoints or self.takes.get("checkpoints"):
            last = options.get("steps", _DEFAULTS["steps"])
            options["checkpoints"] = tuple(sorted(set(checkpoints))) or (last,)
        return options

    def untrained(self, options: Mapping[str, Any]) -> dict[str, Any] | None:
        """The options under which it returns its model as initialised, if there are any."""
        if "steps" not in self.takes:
            return None
        return {**options, "steps": 0, **({"checkpoints": ()} if "checkpoints" in options else {})}

    def unused(self, given: Mapping[str, Any]) -> Iterator[Notice]:
        """A warning for the settings that cannot reach it."""
        names = [name for name in OPTIONS if given.get(name) is not None and name not in self.takes]
        if names:
            yield Notice(
                "unused-settings",
                f"{self.code.label} has no parameter for {', '.join(map(flag, names))}, so it "
                "trained as it is written.",
            )

    def _checked(self, model: object) -> Any:
        if not callable(model):
            raise InputError(f"returned a {type(model).__name__}", _CONTRACT, self.code.label)
        if pixels_of(model) not in (None, self.pixels):
            remedy = "Declare the same on the recipe, as in: train.pixels = Model.pixels."
            cause = "returned a model that asks for other inputs than it was trained on"
            raise InputError(cause, remedy, self.code.label)
        if (frames := context_of(model)) not in (0, self.context):
            remedy = f"Declare the same on the recipe: train.context = {frames}."
            raise InputError(f"returned a model with context = {frames}", remedy, self.code.label)
        return model

    def models(
        self,
        data: object,
        objective: str,
        seed: int,
        options: Mapping[str, Any],
        device: str = "cpu",
        global_seed: int | None = None,
        and_returned: bool = False,
    ) -> Generator[Any, None, None]:
        """Train: the model that it returns, or else each that it yields."""
        import torch

        function = self.code.load()
        keywords = {**options, **({"device": device} if "device" in self.takes else {})}
        arm = {"objective": objective, "seed": seed}
        with seeded(seed if global_seed is None else global_seed, device), torch.enable_grad():
            if self.by_name:
                result = function(data, **arm, **keywords)
            else:
                result = function(data, *arm.values(), **keywords)
            if not inspect.isgenerator(result):
                yield self._checked(result)
                return
            while True:
                try:
                    model = next(result)
                except StopIteration as end:
                    if and_returned and end.value is not None:
                        yield self._checked(end.value)
                    return
                yield self._checked(model)

    def model(self, *arguments: Any, **keywords: Any) -> Any:
        """Train, and give the last model that it yields or returns."""
        last = None
        for model in self.models(*arguments, **{**keywords, "and_returned": True}):
            last = model
        if last is None:
            remedy = "End it with `return model`, after any `yield`."
            raise InputError("gave no model", remedy, self.code.label)
        return last

    def device(self, offered: str) -> str:
        """Where its models take their inputs, unless they have weights that say so."""
        return offered if "device" in self.takes else "cpu"

"""The user's training function, and how it is called."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from lamaudit.core.errors import InputError, unknown_name
from lamaudit.core.notices import Notice
from lamaudit.core.settings import flag
from lamaudit.models.protocol import Pixels, context_of, declared_context, pixels_of
from lamaudit.models.settings import TrainingSettings
from lamaudit.sources.settings import RecipeOptions
from lamaudit.usercode.behaviour import modules_behind, weights_hash
from lamaudit.usercode.user_code import UserCode, parameters, seeded

if TYPE_CHECKING:
    from lamaudit.models.wrapper import WrappedModel

OPTIONS = ("steps", *RecipeOptions.model_fields)
_DEFAULTS = {name: TrainingSettings.model_fields[name].default for name in OPTIONS}
_PROVIDED = ("checkpoints", "on_checkpoint", "device")
_CONTRACT = (
    "A recipe is `def train(data, seed)` or, with an algebraic loss, "
    "`def train(data, objective, seed)`, and returns a model."
)


def _require_taken(function: Callable[..., Any], label: str, own: Mapping[str, Any]) -> None:
    """Refuse an argument of the user's that the recipe cannot receive."""
    listed = inspect.signature(function).parameters
    takes_any = any(one.kind is one.VAR_KEYWORD for one in listed.values())
    reserved = {next(iter(listed)), "objective", "seed", *_PROVIDED}
    for name, value in own.items():
        if name in reserved:
            remedy = "Leave it out of --recipe-args and --sweep."
            raise InputError(f"gets `{name}` from lamaudit", remedy, label)
        if name not in listed and not takes_any:
            raise unknown_name("parameter", name, listed.keys() - reserved, label)
        default = listed[name].default if name in listed else None
        if isinstance(default, int | float) and isinstance(value, str | tuple):
            remedy = "Write a number with a point, as in 0.5; several values go to --sweep."
            raise InputError(f"has {name}={default!r} by default, and got {value!r}", remedy, label)


@dataclass(frozen=True, eq=False)
class UserRecipe:
    """``function(data, objective, seed, **options) -> model``, perhaps without the objective.

    Attributes:
        pixels: The frames that it trains on; None for features.
        takes: Its further parameters, and whether each must be given.
        takes_objective: Whether it is told which loss to train on, and so has an algebraic one.
        context: How many frames it takes before a source.
    """

    code: UserCode
    pixels: Pixels | None
    takes: Mapping[str, bool]
    takes_objective: bool
    context: int = 0

    @classmethod
    def of(cls, code: UserCode, arguments: Sequence[Mapping[str, Any]] = ({},)) -> UserRecipe:
        """The recipe, once it is known to take each set of the user's own ``arguments``."""
        function = code.load()
        takes = dict(list(parameters(function).items())[1:])
        if takes.pop("seed", None) is None:
            raise InputError("does not take data and a `seed`", _CONTRACT, code.label)
        takes_objective = takes.pop("objective", None) is not None
        for own in arguments:
            _require_taken(function, code.label, own)
        known = (*OPTIONS, *_PROVIDED, *arguments[0])
        if unknown := [name for name, needed in takes.items() if needed and name not in known]:
            remedy = f"Give it a default, or a value with --recipe-args {unknown[0]}=VALUE."
            raise InputError(f"needs the parameter {unknown[0]!r}", remedy, code.label)
        return cls(code, pixels_of(function), takes, takes_objective, declared_context(function))

    def options(
        self, given: Mapping[str, Any], own: Mapping[str, Any], checkpoints: Sequence[int] = ()
    ) -> dict[str, Any]:
        """Its keyword arguments: what was set, and a default for what it cannot do without.

        Args:
            given: lamaudit's settings, of which it gets those that it has a parameter for.
            own: Its arguments from ``--recipe-args`` and ``--sweep``.
        """
        if checkpoints and not {"checkpoints", "on_checkpoint"} & self.takes.keys():
            remedy = (
                "Give it that parameter, and make it yield the model at each of those steps; or "
                "give it `on_checkpoint`, and call on_checkpoint(model, step) as it trains."
            )
            raise InputError("does not take `checkpoints`", remedy, self.code.label)
        values = {**given, "steps": given.get("steps") or max(checkpoints, default=None)}
        options = {
            name: _DEFAULTS[name] if value is None else value
            for name in OPTIONS
            if name in self.takes and ((value := values.get(name)) is not None or self.takes[name])
        }
        options |= own
        if "checkpoints" in self.takes and (checkpoints or self.takes["checkpoints"]):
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
        on_checkpoint: Callable[[Any, int], None] = lambda model, step: None,
    ) -> Generator[Any, None, None]:
        """Train: the model that it returns, or else each that it yields.

        Args:
            on_checkpoint: Gets each model that the recipe hands over, with its step.
        """
        import torch

        function = self.code.load()
        held = [(module, weights_hash([module])) for module in modules_behind(function)]

        def checked(model: object) -> Any:
            if any(weights_hash([module]) != before for module, before in held):
                raise InputError(
                    "changes a network outside it, so each run would start where another ended",
                    "Build the network inside the function, or copy it there with copy.deepcopy.",
                    self.code.label,
                )
            return self._checked(model)

        provided = {
            "device": device,
            "on_checkpoint": lambda model, step: on_checkpoint(self._checked(model), int(step)),
        }
        # A copy, so that no run sees what another did to a list among its arguments.
        keywords = copy.deepcopy(dict(options))
        keywords |= {name: value for name, value in provided.items() if name in self.takes}
        arm = {"objective": objective, "seed": seed} if self.takes_objective else {"seed": seed}
        with seeded(seed if global_seed is None else global_seed, device), torch.enable_grad():
            result = function(data, **arm, **keywords)
            if not inspect.isgenerator(result):
                yield checked(result)
                return
            while True:
                try:
                    model = next(result)
                except StopIteration as end:
                    if and_returned and end.value is not None:
                        yield checked(end.value)
                    return
                yield checked(model)

    def model(self, *arguments: Any, **keywords: Any) -> Any:
        """Train, and give the last model that it yields or returns."""
        last = None
        for model in self.models(*arguments, **{**keywords, "and_returned": True}):
            last = model
        if last is None:
            remedy = "End it with `return model`, after any `yield`."
            raise InputError("gave no model", remedy, self.code.label)
        return last

    def wrapped(self, model: object, device: str) -> WrappedModel:
        """One of its models, from a training that was offered ``device``."""
        from lamaudit.models.wrapper import WrappedModel

        return WrappedModel(model, device if "device" in self.takes else "cpu", spare_device=device)

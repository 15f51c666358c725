"""The demo's two pixel models. They are trained in the run's store, and then scored as given."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from lamaudit.audit.cells import Cell
from lamaudit.audit.prepare import Prepared
from lamaudit.audit.source import CodeSource, Models
from lamaudit.core.errors import LamauditError
from lamaudit.core.hashing import digest
from lamaudit.core.storage.store import Entry, Store
from lamaudit.core.terminal.progress import hidden_progress
from lamaudit.jobs.run import Job, run_jobs
from lamaudit.models.observations import observations
from lamaudit.models.protocol import Pixels
from lamaudit.models.training_data import TrainingData
from lamaudit.sources.encoding import training_states, weights_of
from lamaudit.sources.recipe.method import PIXEL_VERSION
from lamaudit.sources.settings import ScheduleSettings, ScoreSettings
from lamaudit.sources.trained.names import named_models
from lamaudit.sources.trained.source import TrainedModels

if TYPE_CHECKING:
    from lamaudit.models.pixel.model import PixelModel

_PIXELS = Pixels((16, 16))
_MODELS: dict[str, dict[str, Any]] = {
    "model A": {"method": "adaworld"},
    "model B": {
        **{"method": "ac-lam", "network": "plain-convolutional"},
        **{"code_tokens": 1, "code_width": 2, "codebook_size": 128},
    },
}
"""They were chosen for their outcome. B's two numbers go to the background, which moves most."""


@dataclass(frozen=True, eq=False)
class _Training:
    data: TrainingData
    design: dict[str, Any]

    def model(self, steps: int, device: str = "cpu") -> PixelModel:
        from lamaudit.models.pixel.training import train

        return train(self.data, steps=steps, device=device, **self.design)

    def job(self, name: str, key: str, steps: int) -> Job:
        def work(
            store: Store, missing: tuple[str, ...], device: str
        ) -> Iterator[tuple[str, Entry]]:
            yield key, Entry(weights_of(self.model(steps, device)))

        return Job((key,), name, work)

    def restored(self, entry: Entry) -> PixelModel:
        import torch

        model = self.model(steps=0)
        model.load_state_dict({name: torch.tensor(part) for name, part in entry.arrays.items()})
        return model


@dataclass(frozen=True, eq=False)
class DemoModels(CodeSource):
    """Both models at each seed, trained for ``steps`` unless their weights are stored."""

    steps: int
    seeds: int
    settings: ScoreSettings

    def describe_cost(self, seconds: float, pairs: int) -> str:
        """The demo has none of the flags that would cut it."""
        return f"about {pairs:,} pairs each"

    def resolve(self, data: Prepared) -> Models:
        with hidden_progress():
            frames, frames_hash = observations(data.dataset, _PIXELS)
        cell = Cell("", "", "unconstrained", "real", data.pairings.rule, 0, 0, "")
        _, states = training_states(data.pairings, cell, ScheduleSettings())
        designs = {
            name + f", seed {seed}" * (self.seeds > 1): {**design, "seed": seed}
            for name, design in _MODELS.items()
            for seed in range(self.seeds)
        }
        runs = {name: _Training(TrainingData(frames, states), designs[name]) for name in designs}
        keys = {
            name: f"weights/{digest(PIXEL_VERSION, design, self.steps, frames_hash, states)}"
            for name, design in designs.items()
        }
        jobs = [one.job(name, keys[name], self.steps) for name, one in runs.items()]
        title, execution = "Training the models", self.settings.execution
        if failures := run_jobs(jobs, data.store, execution, title, prerequisite=True):
            raise LamauditError(f"A pixel model failed to train: {next(iter(failures.values()))}")
        models = {name: one.restored(data.store.read(keys[name])) for name, one in runs.items()}
        return TrainedModels(named_models(models, self.settings), self.settings).resolve(data)

"""Which reference cells train together on the device in use, and whether they fit on it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace

from lamaudit.audit.settings import AuditSettings
from lamaudit.core.formatting import counted
from lamaudit.core.memory import host_memory, require_memory
from lamaudit.core.terminal.progress import duration
from lamaudit.jobs.settings import ExecutionSettings, devices
from lamaudit.models.objectives import objective_named
from lamaudit.models.reference.cost import training_bytes
from lamaudit.models.settings import StackSpec

_GPU_STACK = 32
_STACK_BYTES = 2e9
# On a CPU, a stack shares autograd's overhead. These sizes, by the kind of state and whether the
# loss reads triples, make no stack longer than two of the costliest cells, which suits many cores.
_CPU_STACK = {("learned", True): 2, ("learned", False): 3, ("fixed", True): 4, ("fixed", False): 6}
# The cells of a stack may differ in these, so they are blanked out of what a stack shares.
_OWN_TO_A_CELL = {"algebra_weight": 0.0, "repair_margin": 1.0}


def _device_memory(settings: ExecutionSettings) -> float:
    """Bytes on the device that trains; infinite if it is on another machine, and unknown."""
    device = devices(settings)[0]
    if settings.executor == "slurm":
        return settings.memory * 2**30 if settings.memory and device == "cpu" else float("inf")
    if device.startswith("cuda"):
        import torch

        return float(torch.cuda.get_device_properties(device).total_memory)
    return host_memory()


def require_room(
    specs: Iterable[StackSpec], input_width: int, settings: ExecutionSettings, stack: int = 1
) -> None:
    """Refuse settings under which ``stack`` cells of one of these specs cannot fit in memory.

    Args:
        input_width: The width of what the models read; 1 where that is not known yet.
    """
    names = "--batch, --hidden-width, --state-width, --code-width or --codebook-size"
    require_memory(
        stack * max(training_bytes(spec, input_width) for spec in specs),
        f"training {counted(stack, 'model')} with these settings",
        f"Lower {'--stack, ' * (stack > 1)}{names}.",
        _device_memory(settings),
    )


def split_into_stacks(
    specs: Mapping[str, StackSpec], input_widths: Mapping[str, int], settings: AuditSettings
) -> list[list[str]]:
    """Group models into stacks. The number of workers plays no part, so it changes no result.

    On a GPU, launching a step costs more than its arithmetic, so all arms of one shape share a
    stack. On a CPU only those of one objective do, since a stack encodes every pair for every cell.

    Args:
        specs: Each model's own spec, by the key of its weights.
        input_widths: The width of the table that each kind of state reads.

    Returns:
        The keys of each stack.
    """
    on_cpu = devices(settings.execution)[0] == "cpu"
    alike: dict[object, list[str]] = defaultdict(list)
    for key, spec in specs.items():
        shared = replace(spec, settings=spec.settings.model_copy(update=_OWN_TO_A_CELL))
        shape = replace(shared, objective=""), spec.trains, objective_named(spec.objective).anchored
        alike[shared if on_cpu else shape].append(key)

    stacks = []
    for keys in alike.values():
        members = [specs[key] for key in keys]
        state = members[0].state
        largest = max(training_bytes(spec, input_widths[state]) for spec in members)
        reads_triples = objective_named(members[0].objective).reads_triples
        usual = _CPU_STACK[state, reads_triples] if on_cpu else _GPU_STACK
        size = min(
            len(keys), settings.reference.stack or max(1, min(usual, int(_STACK_BYTES // largest)))
        )
        require_room(members, input_widths[state], settings.execution, size)
        stacks += [keys[first : first + size] for first in range(0, len(keys), size)]
    return stacks


def time_in_words(seconds: float, settings: ExecutionSettings) -> str:
    """How long the workers will take over this many seconds of one worker's time."""
    workers = devices(settings)
    on_cpu = workers[0] == "cpu"
    if settings.executor != "local":
        return f"about {duration(seconds)} of work for one {'CPU core' if on_cpu else 'GPU'}"
    count, unit = (len(workers), "CPU worker") if on_cpu else (len(set(workers)), "GPU")
    return f"about {duration(seconds / count)} on {counted(count, unit)}"

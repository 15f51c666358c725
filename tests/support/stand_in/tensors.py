"""Tensors that claim a device, and the rules that hold between them."""

import fcntl
import os
import threading
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

CPU = torch.device("cpu")
unchecked = torch._C.DisableTorchFunction

_MAY_MIX = {"copy_", "__set__", "_has_compatible_shallow_copy_type", "expand_as", "view_as"}
_READS = {"item", "tolist", "equal", "allclose", "__bool__", "__int__", "__float__", "__index__"}
_SHAPE_FROM_VALUES = {"nonzero", "unique", "masked_select", "bincount"}
_FROM_HOST = {"tensor", "as_tensor", "asarray", "new_tensor"}
_LOOK_UPS = {"embedding", "index_select", "gather", "__getitem__"}
_ASSERTED = "CUDA error: device-side assert triggered"


class Machine:
    """What one process sees of the GPUs.

    Args:
        gpus: How many the machine has. ``CUDA_VISIBLE_DEVICES`` may hide some.
        locks: A folder, to put them in exclusive-process mode.
    """

    def __init__(self, gpus, locks=None):
        visible = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(gpus))))
        self.visible, self.locks = [name for name in visible.split(",") if name], locks
        self.contexts, self.thread = {}, threading.local()
        self.is_broken, self.operations, self.replays = False, 0, 0

    @property
    def current(self):
        return getattr(self.thread, "current", 0)

    @property
    def is_capturing(self):
        return getattr(self.thread, "is_capturing", False)

    def device(self, given):
        """A device with its number."""
        device = torch.device("cuda", given) if isinstance(given, int) else torch.device(given)
        if device.type == "mps":
            return torch.device("mps", 0)
        if device.type != "cuda":
            return device
        number = self.current if device.index is None else device.index
        if number >= len(self.visible):
            raise RuntimeError("CUDA error: invalid device ordinal")
        return torch.device("cuda", number)

    def use(self, device):
        """Do something on a device, which makes a context there."""
        self.operations += 1
        if device.type != "cuda":
            return
        if self.is_broken:
            raise RuntimeError(_ASSERTED)
        if device.index not in self.contexts:
            self.contexts[device.index] = self.locks and self._lock(device.index)

    def _lock(self, number):
        file = Path(self.locks, f"gpu-{self.visible[number]}").open("w")  # noqa: SIM115
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            file.close()
            raise RuntimeError("CUDA error: device(s) is/are busy or unavailable") from None
        return file

    def outside_a_capture(self, what):
        if self.is_capturing:
            raise RuntimeError(f"CUDA error: {what} is not permitted when stream is capturing")

    def close(self):
        for file in filter(None, self.contexts.values()):
            file.close()


def device_of(tensor):
    """The device that a tensor claims. Call it where torch's functions are not checked."""
    return getattr(tensor.untyped_storage(), "claims", None) or tensor.device


def _tensors(values):
    for value in values:
        if isinstance(value, Tensor):
            yield value
        elif isinstance(value, list | tuple):
            yield from _tensors(value)


def _is_gpu(device):
    return device.type in ("cuda", "mps")


def _label(tensor, device):
    if device.type == "mps" and tensor.dtype == torch.float64:
        raise TypeError("the MPS framework doesn't support float64")
    tensor.untyped_storage().claims = device if _is_gpu(device) else None
    return tensor


class Placement(TorchFunctionMode):
    """Runs each of torch's functions on the CPU, if the device of its arguments would run it."""

    def __init__(self, machine):
        super().__init__()
        self.machine = machine

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = getattr(function, "__name__", ""), dict(kwargs or {})
        if name == "__get__":
            return self._attribute(function, args[0])
        if name in ("device", "_parse_to"):
            return function(*args, **kwargs)
        if name in ("to", "cpu", "cuda", "type_as"):
            return self._moved(name, args[0], args[1:], kwargs)
        if name == "pin_memory":
            return args[0].clone()
        given = list(_tensors((args, tuple(kwargs.values()))))
        places = [device_of(tensor) for tensor in given]
        if kwargs.get("device") is not None:
            device = self.machine.device(kwargs["device"])
            kwargs["device"] = CPU if _is_gpu(device) else device
        else:
            device = next(filter(_is_gpu, places), CPU)
            if _is_gpu(device):
                self._require_together(name, args, given, places, device)
        if not _is_gpu(device):
            result = function(*args, **kwargs)
            return result.clone() if name in _FROM_HOST and any(map(_is_gpu, places)) else result
        self._require_allowed(name, args, kwargs, device)
        try:
            result = function(*args, **kwargs)
        except (IndexError, RuntimeError) as error:
            has_numbers = name in _LOOK_UPS and len(given) > 1 and device.type == "cuda"
            if has_numbers and ("out of bounds" in str(error) or "out of range" in str(error)):
                self.machine.is_broken = True
                raise RuntimeError(_ASSERTED) from None
            raise
        if name == "new_tensor" or (name in _FROM_HOST and places != [device]):
            self.machine.outside_a_capture("a copy from the host")
            return _label(result.clone(), device)
        inputs = {id(tensor.untyped_storage()) for tensor in given}
        for tensor in _tensors([result]):
            if id(tensor.untyped_storage()) not in inputs:
                _label(tensor, device)
        return result

    def _attribute(self, getter, tensor):
        name, device = getattr(getter.__self__, "__name__", ""), device_of(tensor)
        if name == "device":
            return device
        if name in ("is_cpu", "is_cuda", "is_mps"):
            return name == f"is_{device.type}"
        value = getter(tensor)
        return _label(value, device) if name in ("grad", "_grad") and value is not None else value

    def _moved(self, name, tensor, args, kwargs):
        source = device_of(tensor)
        if name == "cpu":
            target, args = CPU, ()
        elif name == "cuda":
            number = args[0] if args else kwargs.get("device")
            target, args, kwargs = "cuda" if number is None else number, (), {}
        elif args and isinstance(args[0], Tensor):
            target, args = device_of(args[0]), (args[0].dtype,)
        elif args and isinstance(args[0], str | int | torch.device):
            target, args = args[0], (CPU, *args[1:])
        else:
            target = kwargs.pop("device", None)
        target = source if target is None else self.machine.device(target)
        result = tensor.to(*args, **kwargs) if args or kwargs else tensor
        if target.type == "meta":
            return result.to(target)
        for device in filter(_is_gpu, {source, target}):
            self.machine.use(device)
        if target != source:
            self.machine.outside_a_capture("a copy between devices")
            result = result.clone()
        return _label(result, target)

    def _require_together(self, name, args, given, places, device):
        if name in ("__getitem__", "__setitem__"):
            # A GPU takes the host's indices, by copying them.
            parts = args[1] if isinstance(args[1], tuple) else args[1:2]
            indices = list(_tensors(parts))
            on_host = [index for index in indices if index.ndim and device_of(index) == CPU]
            if on_host or any(isinstance(part, list | np.ndarray) for part in parts):
                self.machine.outside_a_capture("an index from the host")
            if name == "__getitem__" and any(index.dtype == torch.bool for index in indices):
                self.machine.outside_a_capture("a mask")
            is_wrong = any(
                device_of(index) not in (CPU, places[0]) for index in indices if index.ndim
            )
        elif name in _MAY_MIX:
            is_wrong = False
            if name == "copy_" and len(set(places)) > 1:
                self.machine.outside_a_capture("a copy between devices")
        else:
            is_wrong = any(
                place != device and (place != CPU or (tensor.ndim and tensor.numel()))
                for tensor, place in zip(given, places, strict=True)
            )
        if is_wrong:
            found = " and ".join(sorted(set(map(str, places))))
            raise RuntimeError(f"Expected all tensors to be on the same device ({name}): {found}")

    def _require_allowed(self, name, args, kwargs, device):
        self.machine.use(device)
        if name in ("numpy", "__array__"):
            raise TypeError(f"can't convert {device} device type tensor to numpy")
        if name in _READS or name in _SHAPE_FROM_VALUES:
            self.machine.outside_a_capture(name)
        if kwargs.get("generator") is not None:
            raise RuntimeError(f"Expected a '{device.type}' generator, but found 'cpu'")
        if name.startswith("_foreach_") and device.type == "mps":
            raise RuntimeError("can't use the foreach API on mps tensors")
        if name == "_fused_adamw_" and device.type == "cuda":
            # As up to PyTorch 2.4, which the package declares that it works with.
            for alike in zip(*args[:4], strict=True):
                if len({tensor.stride() for tensor in alike}) > 1:
                    raise RuntimeError("params, grads and moments must have the same layout")

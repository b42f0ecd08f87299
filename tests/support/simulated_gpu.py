"""A CUDA device for a machine without one.

Its tensors are real CPU tensors whose storage is marked. They say that they are on cuda:0, refuse what CUDA refuses,
and count each time that the host would wait. Kernels, streams, pinned memory and NCCL are beyond it.
"""

import weakref
from collections import Counter
from contextlib import ExitStack, contextmanager
from traceback import walk_stack
from unittest.mock import patch

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

GPU, HOST = torch.device("cuda", 0), torch.device("cpu")

READING = {"item", "tolist", "nonzero", "equal", "__bool__", "__int__", "__float__", "__index__", "__format__"}
COPYING = {"copy_", "_foreach_copy_"}
TAKING_BOTH = COPYING | {"__set__", "__deepcopy__", "view_as", "expand_as", "_has_compatible_shallow_copy_type"}


def tensors_in(*values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, Tensor)]


class SimulatedGpu(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.waits = Counter()
        """By the line of ours that caused them."""
        self._storages = weakref.WeakSet()

    def holds(self, tensor):
        with torch._C.DisableTorchFunction():
            return isinstance(tensor, Tensor) and tensor.is_cpu and tensor.untyped_storage() in self._storages

    def _placed(self, result):
        self._storages.update(tensor.untyped_storage() for tensor in tensors_in(result) if not tensor.is_meta)
        return result

    def wait(self, *_):
        frames = ((frame.f_code.co_filename, line) for frame, line in walk_stack(None))
        self.waits[next((f"{file}:{line}" for file, line in frames if "/ignite_cls/" in file), "elsewhere")] += 1

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = getattr(function, "__name__", ""), dict(kwargs or {})
        if name == "__get__":
            return self._attribute(function, args[0])
        if name in ("to", "cpu", "cuda"):
            return self._moved(name, *args, **kwargs)
        if name in ("device", "_parse_to"):
            return function(*args, **kwargs)
        if name == "get_device" and self.holds(args[0]):
            return GPU.index
        is_on_gpu = any(map(self.holds, tensors_in(args, kwargs)))
        if is_on_gpu:
            self._check(name, args, kwargs)
        kwargs.pop("pin_memory", None)
        if kwargs.get("device") is not None:
            is_on_gpu = isinstance(kwargs["device"], int) or torch.device(kwargs["device"]).type == "cuda"
            kwargs["device"] = HOST if is_on_gpu else kwargs["device"]
            if name == "as_tensor" and isinstance(args[0], Tensor):
                return self._moved("to", args[0], GPU if is_on_gpu else HOST, kwargs.get("dtype"))
        result = function(*args, **kwargs)
        return self._placed(result) if is_on_gpu and name not in COPYING else result

    def _attribute(self, getter, tensor):
        name, value = getattr(getter.__self__, "__name__", ""), getter(tensor)
        if not self.holds(tensor):
            return value
        # Autograd makes gradients below Python, where nothing is marked.
        return (
            self._placed(value)
            if name == "grad"
            else {"device": GPU, "is_cuda": True, "is_cpu": False}.get(name, value)
        )

    def _moved(self, method, tensor, *args, copy=False, **kwargs):
        if method == "to":
            device, dtype, is_queued, layout = torch._C._nn._parse_to(*args, **kwargs)
            device = GPU if args and self.holds(args[0]) else device
        else:
            device, dtype, is_queued, layout = torch.device(method), None, False, None
        if device is not None and device.type == "meta":
            return tensor.to(device)
        ends_on_gpu = self.holds(tensor) if device is None else device.type == "cuda"
        crosses = ends_on_gpu != self.holds(tensor)
        if crosses and not is_queued:
            self.wait()
        result = tensor.to(dtype or tensor.dtype, copy=copy or crosses, memory_format=layout or torch.preserve_format)
        return self._placed(result) if ends_on_gpu else result

    def _check(self, name, args, kwargs):
        if name in ("numpy", "__array__"):
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        operands = tensors_in(args, kwargs)
        if name in ("__getitem__", "__setitem__") and self.holds(args[0]):  # the index may be on the host
            if any(index.dtype == torch.bool for index in tensors_in(args[1])):
                self.wait()  # for the size of the result
            operands = tensors_in(args[2:])
        elif name == "ctc_loss":  # and so may the lengths
            operands = operands[:2]
        if name in READING or (name in COPYING and not self.holds(operands[0])):
            self.wait()
        if name not in TAKING_BOTH and any(each.ndim and not self.holds(each) for each in operands):
            raise RuntimeError(f"{name}: expected all tensors to be on the same device, but found cuda:0 and cpu")


def _nothing(*args, **kwargs):
    return None


@contextmanager
def simulated_gpu():
    import torch._dynamo
    import torchvision  # noqa: F401

    gpu, start_autocast = SimulatedGpu(), torch.autocast.__init__
    group = torch._C._group_tensors_by_device_and_dtype

    def grouped(lists, with_indices):
        with torch._C.DisableTorchFunction():
            groups = group(lists, with_indices).items()
        return {(GPU if gpu.holds(members[0][0][0]) else device, dtype): members for (device, dtype), members in groups}

    replacements = {
        torch.cuda: {
            **dict.fromkeys(("set_device", "manual_seed", "manual_seed_all"), _nothing),
            "is_available": lambda: True,
            "device_count": lambda: 1,
            "current_device": lambda: 0,
            "get_device_name": lambda device=None: "simulated",
            "is_bf16_supported": lambda **options: True,
            "is_current_stream_capturing": lambda: False,
            "synchronize": gpu.wait,
        },
        torch.accelerator: {"synchronize": gpu.wait},
        torch.optim.Optimizer: {
            name: _nothing for name in vars(torch.optim.Optimizer) if name.endswith("health_check")
        },
        torch.nn.RNNBase: {"flatten_parameters": _nothing},
        torch.autocast: {
            "__init__": lambda own, device_type, *args, **kwargs: start_autocast(own, "cpu", *args, **kwargs)
        },
        torch._C: {"_group_tensors_by_device_and_dtype": grouped},
    }
    with ExitStack() as stack:
        for owner, members in replacements.items():
            stack.enter_context(patch.multiple(owner, **members))
        stack.enter_context(patch("ignite_cls.experiment.feeds.FeedBuilder._loading", lambda *_: (0, False)))
        yield stack.enter_context(gpu)

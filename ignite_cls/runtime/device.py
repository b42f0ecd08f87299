"""The device, the precision and the memory layout."""

from __future__ import annotations

import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import ignite.distributed as idist
import torch
from torch import Tensor, nn

from ..config.schema import Global
from ..errors import UserError
from ..handlers.core.collective import world_size
from ..handlers.evaluation import evaluation_mode
from ..models.one_pixel_convolution import swap_in_if_it_helps
from ..support.processes import usable_cores

logger = logging.getLogger(__name__)

_DEVICE = re.compile(r"auto|cpu|(gpu|cuda|mps|xpu|npu|mlu|xla|tpu)(:?\d+(,\d+)*)?")


def wants_gpu(setting: str) -> bool:
    return setting.lower().startswith(("auto", "gpu", "cuda"))


def choose_device(setting: str) -> torch.device:
    if not _DEVICE.fullmatch(setting.lower()):
        raise UserError(f"Global.device: '{setting}' is no device. Choose from: auto, cpu, gpu, cuda:0, mps.")
    if wants_gpu(setting) and torch.cuda.is_available():
        index = setting.partition(":")[2]
        if index.isdigit() and int(index) >= torch.cuda.device_count():
            raise UserError(f"Global.device is {setting}, but there are {torch.cuda.device_count()} GPUs. Lower it.")
        if world_size() > 1:
            return torch.device("cuda", own_gpu(idist.get_local_rank()))
        return torch.device("cuda", int(index) if index.isdigit() else 0)
    if setting.lower().startswith(("auto", "gpu", "mps")) and world_size() == 1 and torch.backends.mps.is_available():
        logger.info("Running on Apple's MPS, which is untried. If it fails, set Global.device: cpu.")
        return torch.device("mps")
    if setting.lower() not in ("auto", "cpu"):
        logger.info("device: %s was asked for, but there is no such device here. Running on the CPU.", setting)
    return torch.device("cpu")


def own_gpu(local_rank: int) -> int:
    """Under SLURM's ``--gpus-per-task=1`` each rank sees only its own, as number 0."""
    return local_rank % torch.cuda.device_count()


def cores_per_rank() -> int:
    ranks_here = idist.get_nproc_per_node() if world_size() > 1 else 1
    tasks = os.environ.get("SLURM_STEP_NUM_TASKS", os.environ.get("SLURM_NTASKS"))
    if ranks_here > 1 and tasks == str(world_size()):
        # srun binds each task to its own cores, unless it is told not to.
        on_node = int(os.environ.get("SLURM_CPUS_ON_NODE") or os.cpu_count() or 1)
        return max(1, min(usable_cores(), int(os.environ.get("SLURM_CPUS_PER_TASK") or on_node // ranks_here)))
    return max(1, usable_cores() // ranks_here)


@contextmanager
def true_float32() -> Iterator[None]:
    """By default cuDNN rounds a convolution's inputs to 10 bits, which an exported model does not."""
    # Not by allow_tf32: torch refuses to read that once a program has set any of these.
    switches: list[Any] = [torch.backends.cudnn.conv, torch.backends.cudnn.rnn, torch.backends.cuda.matmul]  # type: ignore[attr-defined]
    before = [switch.fp32_precision for switch in switches]
    for switch in switches:
        switch.fp32_precision = "ieee"
    try:
        yield
    finally:
        for switch, precision in zip(switches, before, strict=True):
            switch.fp32_precision = precision


def has_fast_bfloat16(device: torch.device) -> bool:
    """Where it is emulated, bfloat16 is 6 to 12 times slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return (
        device.type == "cpu" and torch.cpu._is_avx512_bf16_supported() and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    )


def fast_precision(device: torch.device) -> torch.autocast:
    """bfloat16 where that is quicker. A head that is solved on such features does as well on exact ones."""
    return torch.autocast(device.type, torch.bfloat16, enabled=has_fast_bfloat16(device))


@dataclass
class Runtime:
    device: torch.device
    channels_last: bool = True

    @classmethod
    def start(cls, settings: Global) -> Runtime:
        """Choose the device, and set up torch for it."""
        device = choose_device(settings.device)
        if world_size() > 1 and "OMP_NUM_THREADS" not in os.environ:
            torch.set_num_threads(cores_per_rank())
        if device.type == "cuda":
            torch.cuda.set_device(device)
            torch.backends.cudnn.benchmark = not settings.deterministic
            if settings.deterministic:
                os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
                torch.use_deterministic_algorithms(True, warn_only=True)
                # With warn_only, these would keep a backward pass that adds in any order.
                torch.backends.cuda.enable_flash_sdp(False)
                torch.backends.cuda.enable_mem_efficient_sdp(False)
                torch.backends.cuda.enable_cudnn_sdp(False)
        return cls(device, settings.channels_last)

    def amp_dtype(self, settings: Global) -> torch.dtype | None:
        if not settings.use_amp:
            return None
        if settings.amp_dtype:
            return getattr(torch, settings.amp_dtype)
        if has_fast_bfloat16(self.device):
            return torch.bfloat16
        if self.device.type == "cuda":
            return torch.float16
        logger.info("use_amp has no effect: this device has no fast bfloat16, so training stays in float32.")
        return None

    def place(self, model: nn.Module, input_shape: tuple[int, int, int]) -> None:
        """Move the model, and try it on an image to learn which speed-ups it can take."""
        model.to(self.device)
        self.channels_last &= getattr(model, "takes_channels_last", True)
        if self.channels_last:
            _set_memory_format(model, torch.channels_last)
        convolutions = [layer for layer in model.modules() if type(layer) is nn.Conv2d and self.channels_last]
        hooks = [layer.register_forward_pre_hook(swap_in_if_it_helps) for layer in convolutions]
        try:
            with evaluation_mode(model), torch.no_grad():
                model(self.in_memory_format(torch.zeros(2, *input_shape, device=self.device)))
        except RuntimeError as error:
            if "view size is not compatible" not in str(error) or not self.channels_last:
                raise
            logger.info("The model calls .view on a feature map, so channels_last is off. With .reshape it can be on.")
            self.channels_last = False
            _set_memory_format(model, torch.contiguous_format)
        finally:
            for hook in hooks:
                hook.remove()

    def in_memory_format(self, inputs: Any) -> Any:
        """A batch of images in the memory format of the model's weights."""
        if not isinstance(inputs, Tensor) or inputs.ndim != 4:
            return inputs
        return inputs.contiguous(memory_format=torch.channels_last if self.channels_last else torch.contiguous_format)


def _set_memory_format(model: nn.Module, memory_format: torch.memory_format) -> None:
    for parameter in model.parameters():
        if parameter.ndim == 4:
            parameter.data = torch.empty_like(parameter, memory_format=memory_format).copy_(parameter.data)

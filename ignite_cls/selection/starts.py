"""Pretrained starts, and what they cost on this machine."""

from __future__ import annotations

import math
import statistics
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from ..autoconfig.stacks import BATCH_OF_A_COPY
from ..errors import UserError, first_line, import_extra
from ..handlers.core.collective import broadcast, world_size
from ..models.hub_access import cached_if_unreachable
from ..models.members import Member, Reader
from ..models.onnx_writer import traced
from ..models.stack_starts import describe_start, is_folder, pretrained_reader
from ..models.tuned_copies import Tuned, freeze_first
from ..runtime.device import Runtime, fast_precision
from ..runtime.launch import on_main
from ..support.durations import times_of
from .job import Clock

_CACHE_BYTES = 32 << 20


def download(name: str, clock: Clock) -> None:
    """Ahead of loading, with the clock stopped. Loading explains any failure."""
    library, _, repository = name.replace("timm:hf-hub:", "hf:").partition(":")
    if is_folder(name):
        return
    with suppress(Exception):
        from huggingface_hub import hf_hub_download, try_to_load_from_cache

        if library == "timm":
            repository = import_extra("timm", "timm").models.get_pretrained_cfg(repository).hf_hub_id
        if not try_to_load_from_cache(repository, "model.safetensors"):
            with clock.paused(), cached_if_unreachable():
                hf_hub_download(repository, "model.safetensors")


class Start:
    """Making one raises ``UserError`` if it cannot be had. ``input_size`` is that of the stack."""

    def __init__(self, name: str, runtime: Runtime, input_size: Sequence[int]) -> None:
        self.name, self._runtime, self._input_size = name, runtime, input_size
        self._has_fixed_size = describe_start(name)["input"].get("fixed_input_size")
        self._seconds, self._latencies = dict[int, float](), dict[Any, float]()
        self._built: tuple[Any, Reader] | None = None
        reader = self.reader(Member(name, [max(16, side // 2) for side in input_size]))
        self.has_batch_norm = any(isinstance(layer, torch.nn.BatchNorm2d) for layer in reader.modules())
        self.weights = sum(each.numel() for each in reader.parameters())

    def reader(self, member: Member) -> Reader:
        """It serves until the next one is asked for."""
        shape = member.size if self._has_fixed_size else None
        if self._built is None or self._built[0] != shape:
            self._built = shape, self._placed(member)
        self._built[1].member = member
        return self._built[1]

    def _placed(self, member: Member) -> Reader:
        try:
            reader = pretrained_reader(member)
            self._runtime.place(reader, (3, member.size[0], member.size[1]))
        except (RuntimeError, AssertionError, AttributeError, LookupError, TypeError, ValueError) as error:
            raise UserError(f"The layers of {self.name} cannot be read ({first_line(error)}).") from None
        return reader

    def _noise(self, count: int, size: Sequence[int]) -> torch.Tensor:
        return self._runtime.in_memory_format(torch.randn(count, 3, *size, device=self._runtime.device))

    @torch.no_grad()
    def seconds(self, member: Member) -> float:
        """For one picture among many, with all ranks at work. One size is timed, and stands for the others."""
        if not self._seconds:
            half = replace(member, size=[max(16, side // 2) for side in self._input_size], mirror=False)
            reader, images = self.reader(half), self._noise(8 if self._runtime.device.type == "cpu" else 64, half.size)
            with fast_precision(self._runtime.device):
                self.note_seconds(half, min(times_of(lambda: reader(images)[0].cpu(), 2)) / len(images) / world_size())
        pixels = math.prod(member.size)
        known = min(self._seconds, key=lambda other: abs(math.log(other / pixels)))
        # A small picture costs more for each of its pixels.
        return self._seconds[known] * max(pixels / known, (pixels / known) ** 0.7) * (1 + member.mirror)

    def note_seconds(self, member: Member, seconds: float) -> None:
        self._seconds[math.prod(member.size)] = broadcast(seconds) / (1 + member.mirror)

    def training_seconds(self, tuned: Tuned) -> float:
        """For one picture, on one rank."""
        reader, images = self._placed(tuned.member).train(), self._noise(BATCH_OF_A_COPY, tuned.size)
        freeze_first(reader, tuned.frozen_share)
        optimizer = torch.optim.AdamW([each for each in reader.parameters() if each.requires_grad], fused=True)

        def step() -> float:
            loss = reader(images)[0].mean()
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            return loss.item()

        return broadcast(min(times_of(step, 3))) / len(images)

    def was_exported(self, member: Member) -> bool:
        """Whether its export has been timed."""
        return (member, True) in self._latencies

    def latency(self, member: Member, exported: bool) -> float:
        """Of one picture on one core: through ONNX Runtime if ``exported``, and else through torch."""
        if (member, exported) not in self._latencies:
            measure = self._exported_latency if exported else self._torch_latency
            self._latencies[member, exported] = on_main(lambda: self._on_cpu(member, measure))
        return self._latencies[member, exported]

    @torch.no_grad()
    def _on_cpu(self, member: Member, measure: Callable[[Reader, torch.Tensor], float]) -> float:
        reader = self.reader(member)
        try:
            return measure(reader.cpu(), torch.randn(1, 3, *self._input_size))
        finally:
            reader.to(self._runtime.device)

    @staticmethod
    def _torch_latency(reader: Reader, image: torch.Tensor) -> float:
        threads = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            return min(times_of(lambda: reader(image), 2))
        finally:
            torch.set_num_threads(threads)

    @staticmethod
    def _exported_latency(reader: Reader, image: torch.Tensor) -> float:
        runtime = import_extra("onnxruntime", "onnx")
        options = runtime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        try:
            graph = traced(reader, image, {"image": {0: "batch"}, "features": {0: "batch"}})
        except ValueError:
            return math.inf
        session = runtime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        other_data, seconds = np.ones(_CACHE_BYTES // 4, np.float32), []
        for _ in range(15):
            # In use, the other members evict this one's weights from the caches. That can cost two thirds more.
            other_data.max()
            seconds += times_of(lambda: session.run(None, {"image": image.numpy()}), 1)
        return statistics.median(seconds)


def multiplications_a_second() -> float:
    """In a matrix product, on the CPU."""
    matrix = torch.ones(512, 512)
    return broadcast(512**3 / min(times_of(lambda: matrix @ matrix, 5)))

"""Exact exchanges between ranks. Each works without a process group too.

They bypass ``ignite.distributed``, whose ``broadcast`` rounds Python numbers to float32 and whose gather needs equal
shards. Host values travel over gloo even when training uses NCCL, so agreeing on a flag never waits for a GPU.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor, nn

T = TypeVar("T")
R = TypeVar("R")

_host_groups: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()


def world_size() -> int:
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


def rank() -> int:
    return dist.get_rank() if world_size() > 1 else 0


def _host_group() -> Any:
    if dist.get_backend() == "gloo":
        return None
    if dist.group.WORLD not in _host_groups:
        _host_groups[dist.group.WORLD] = dist.new_group(backend="gloo")
    return _host_groups[dist.group.WORLD]


def on_any_rank(flag: bool) -> bool:
    return ask_all_ranks(flag)()


def ask_all_ranks(flag: bool) -> Callable[[], bool]:
    """Start ``on_any_rank`` behind the caller's work. Every rank must later call what it gives, for the answer."""
    if world_size() == 1:
        return lambda: flag
    count = torch.tensor([int(flag)])
    work = dist.all_reduce(count, group=_host_group(), async_op=True)

    def answer() -> bool:
        work.wait()
        return bool(count)

    return answer


def hosts_run_ahead() -> bool:
    """Of their GPUs. On CPUs the ranks wait for each other in every step as it is."""
    return world_size() > 1 and dist.get_backend() != "gloo"


def gather(value: T) -> list[T]:
    """Every rank's value, in rank order."""
    if world_size() == 1:
        return [value]
    values: list[Any] = [None] * world_size()
    dist.all_gather_object(values, value, group=_host_group())
    return values


def broadcast(value: T) -> T:
    """Rank 0's value."""
    box = [value]
    if world_size() > 1:
        dist.broadcast_object_list(box, src=0, group=_host_group())
    return box[0]


def reduce_on_main(parts: list[T], combine: Callable[[list[T]], R]) -> R:
    """Combine the parts of all ranks once, on rank 0, and give every rank the result."""
    if world_size() == 1:
        return combine(parts)
    shards: Any = [None] * world_size() if rank() == 0 else None
    dist.gather_object(parts, shards, dst=0, group=_host_group())
    result: Any = combine([part for shard in shards for part in shard]) if rank() == 0 else None
    return broadcast(result)


def mean_of_ranks(values: Tensor) -> Tensor:
    if world_size() == 1:
        return values
    total = values.to("cuda" if dist.get_backend() == "nccl" else values.device, copy=True)
    dist.all_reduce(total)
    return total / world_size()


def broadcast_buffers(module: nn.Module) -> None:
    """Give all ranks rank 0's batch-norm statistics, which otherwise follow each rank's own batches."""
    if world_size() > 1:
        for buffer in module.buffers():
            dist.broadcast(buffer, src=0)


def bare_module(model: nn.Module) -> nn.Module:
    """The model without DDP's or ``torch.compile``'s wrapper, which would prefix its state-dict keys."""
    if isinstance(model, nn.parallel.DistributedDataParallel | nn.DataParallel):
        return bare_module(model.module)
    return bare_module(model._modules["_orig_mod"] or model) if "_orig_mod" in model._modules else model

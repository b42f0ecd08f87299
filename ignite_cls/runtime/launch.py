"""Start a function on every rank, through ``idist.Parallel``."""

from __future__ import annotations

import logging
import multiprocessing
import multiprocessing.util
import os
import pickle
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from types import FrameType
from typing import Any, TypeVar

import ignite.distributed as idist
import torch
from torch.multiprocessing.spawn import ProcessExitedException, ProcessRaisedException

from ..data.loader import explaining_dead_workers
from ..errors import Interrupted, UserError, first_line
from ..handlers.core.collective import broadcast, on_any_rank, rank, world_size
from ..handlers.core.errors import DataError, TrainingError
from ..handlers.core.processes import KILL_SIGNAL, STOP_SIGNALS, die_with_parent
from ..handlers.storage.atomic_file import atomic_path
from ..support.console import console_log
from .device import own_gpu, wants_gpu
from .rendezvous import init_method

T = TypeVar("T")

# Parallel sets up its own logger anew each time, but a filter survives that.
logging.getLogger("ignite.distributed.launcher.Parallel").addFilter(lambda record: record.levelno >= logging.WARNING)


def on_main(action: Callable[[], T]) -> T:
    """Do something on rank 0, and give its result or its complaint to all ranks."""
    outcome: Any = None
    if rank() == 0:
        try:
            outcome = action()
        except (UserError, DataError) as error:
            outcome = error
    outcome = broadcast(outcome)
    if isinstance(outcome, UserError | DataError):
        raise outcome
    return outcome


def launched_ranks() -> int:
    """The number of processes that torchrun or srun has started."""
    # A batch script's own shell has SLURM's task count too, though it is one process.
    is_batch_shell = os.environ.get("ENVIRONMENT") == "BATCH" and "SLURM_STEP_ID" not in os.environ
    is_task = "SLURM_PROCID" in os.environ and not is_batch_shell
    slurm_tasks = os.environ.get("SLURM_STEP_NUM_TASKS", os.environ.get("SLURM_NTASKS", "1")) if is_task else "1"
    return int(os.environ.get("WORLD_SIZE", slurm_tasks))


def launch(function: Callable[[], T], device: str, nproc: int = 1, log_to: str = "stdout") -> T:
    """Rank 0's result. ``function`` must pickle if ``nproc`` is above 1."""
    function = partial(_explained, function)
    if world_size() > 1:
        return function()
    has_gpus = torch.cuda.is_available()
    uses_gpus = has_gpus and wants_gpu(device)
    backend = "nccl" if uses_gpus else "gloo"
    if nproc > 1:
        if "WORLD_SIZE" in os.environ and launched_ranks() > 1:
            raise UserError("torchrun has already started the processes. Leave out --nproc.")
        if uses_gpus and nproc > torch.cuda.device_count():
            raise UserError(f"--nproc {nproc} needs as many GPUs, and there are {torch.cuda.device_count()}. Lower it.")
        with _without_slurm(), nullcontext() if uses_gpus else _hiding_gpus():
            return _spawn(function, backend, nproc, log_to, has_gpus)
    results = []
    options: dict[str, Any] = {"backend": backend, "init_method": init_method()} if launched_ranks() > 1 else {}
    with _without_slurm("WORLD_SIZE" in os.environ), ExitStack() as stack:
        with _choosing_gpus(uses_gpus):
            parallel = stack.enter_context(idist.Parallel(**options))
        parallel.run(lambda local_rank: results.append(function()))
    return results[0]


def _explained(function: Callable[[], T]) -> T:
    try:
        with explaining_dead_workers():
            return function()
    except torch.OutOfMemoryError as error:
        cause = first_line(error).partition(" Of the allocated")[0]
        raise TrainingError(f"{cause} Lower the batch size, and make up for it with accumulation_steps.") from None


@contextmanager
def _without_slurm(applies: bool = True) -> Iterator[None]:
    """Inside a SLURM job Ignite takes the ranks from SLURM, even when another launcher has made them."""
    job = os.environ.pop("SLURM_JOB_ID", None) if applies else None
    try:
        yield
    finally:
        if job is not None:
            os.environ["SLURM_JOB_ID"] = job


@contextmanager
def _choosing_gpus(uses_gpus: bool) -> Iterator[None]:
    """Ignite selects the GPU with the local rank's number, even for gloo, and fails if there is no such GPU."""
    set_device = torch.cuda.set_device
    vars(torch.cuda)["set_device"] = lambda local_rank: set_device(own_gpu(local_rank)) if uses_gpus else None
    try:
        yield
    finally:
        vars(torch.cuda)["set_device"] = set_device


@contextmanager
def _hiding_gpus() -> Iterator[None]:
    """The same for ranks that start as new interpreters."""
    before, os.environ["CUDA_VISIBLE_DEVICES"] = os.environ.get("CUDA_VISIBLE_DEVICES"), ""
    try:
        yield
    finally:
        del os.environ["CUDA_VISIBLE_DEVICES"]
        os.environ.update({} if before is None else {"CUDA_VISIBLE_DEVICES": before})


def _meeting_place() -> tempfile.TemporaryDirectory[str]:
    """Ignite takes any address with 'env' in it for env://, and then leaves out the rank."""
    parent = "/tmp" if "env" in tempfile.gettempdir() and os.name == "posix" else None
    while "env" in os.path.basename((folder := tempfile.TemporaryDirectory(prefix="ignite_cls-", dir=parent)).name):
        folder.cleanup()
    return folder


def _spawn(function: Callable[[], T], backend: str, nproc: int, log_to: str, has_gpus: bool) -> T:
    received: list[int] = []
    launcher = os.getpid()

    def forward(number: int, frame: FrameType | None) -> None:
        is_second_interrupt = number == signal.SIGINT and number in received
        received.append(number)
        for child in multiprocessing.active_children() if os.getpid() == launcher else ():
            # Ctrl-C has reached the ranks already, and a second SIGINT would make them exit without saving.
            os.kill(
                child.pid or 0,
                KILL_SIGNAL if is_second_interrupt else signal.SIGTERM if number == signal.SIGINT else number,
            )
        if is_second_interrupt or os.getpid() != launcher or not multiprocessing.active_children():
            os._exit(128 + number)

    # Forking spares each rank the import of torch. It is safe while this process has used neither threads nor CUDA.
    start_method = "fork" if sys.platform == "linux" and not has_gpus else "spawn"
    previous = {number: signal.signal(number, forward) for number in STOP_SIGNALS}
    with _meeting_place() as scratch:
        death, tether = None, _Tether(launcher)
        try:
            # The ranks meet through a fresh file, so there is no port to be taken.
            with idist.Parallel(
                backend, nproc, init_method=f"file://{scratch}/store", start_method=start_method
            ) as parallel:
                parallel.run(_run_rank, tether, function, Path(scratch), log_to)
        except (ProcessExitedException, ProcessRaisedException) as error:
            death = error
        finally:
            tether.is_active = False
            for number, handler in previous.items():
                signal.signal(number, handler)
        outcomes = [pickle.loads(file.read_bytes()) for file in sorted(Path(scratch).glob("outcome-*"))]
    was_killed = isinstance(death, ProcessExitedException) and death.signal_name is not None
    if received and (was_killed or not outcomes or outcomes[0][0] == "signal"):
        raise Interrupted(received[0])
    if was_killed or not outcomes:
        raise TrainingError(f"A rank died, so all were stopped: {death}. Run the same command again to resume.")
    kind, value = outcomes[0]  # the first to fail has the cause; the others only lost their connection to it
    if kind == "result":
        return value
    raise Interrupted(value) if kind == "signal" else value


class _Tether:
    """Ties each rank to the launcher from its first moment: when it is forked, or when it unpickles its arguments.

    A rank that is still waiting for the others runs none of our code, and would wait on for half an hour.
    """

    def __init__(self, launcher: int) -> None:
        self._launcher, self.is_active = launcher, True
        multiprocessing.util.register_after_fork(self, _Tether.tie)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.tie()

    def tie(self) -> None:
        if self.is_active:
            self.is_active = False  # a rank's own workers have another parent
            # torch's wrapper goes on to ask for SIGINT in place of SIGKILL, which a handler in Python would put off.
            for number in STOP_SIGNALS:
                signal.signal(number, signal.SIG_DFL)
            die_with_parent(self._launcher)


def _run_rank(local_rank: int, tether: _Tether, function: Callable[[], Any], scratch: Path, log_to: str) -> None:
    die_with_parent()
    if sys.platform == "linux":
        multiprocessing.set_start_method("fork", force=True)  # for the loader's workers
    try:
        with console_log(getattr(sys, log_to), unless_configured=True):
            outcome: tuple[str, Any] = ("result", function())
    except Interrupted as stop:
        outcome = ("signal", stop.signal_number)
    except (UserError, DataError, TrainingError) as error:
        outcome = ("error", error)
    except Exception:
        outcome = ("error", TrainingError(f"Rank {rank()} failed:\n{traceback.format_exc().rstrip()}"))
    if rank() == 0 or outcome[0] == "error":
        with atomic_path(scratch / f"outcome-{time.time_ns()}-{local_rank}") as file:
            file.write_bytes(pickle.dumps(outcome))
    if outcome[0] == "error":
        sys.stdout.flush()
        os._exit(1)  # an orderly exit could wait for ranks that are stuck in a collective
    on_any_rank(False)

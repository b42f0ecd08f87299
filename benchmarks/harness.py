"""What the benchmarks share: real data, interleaved timing, and the table."""

from __future__ import annotations

import os
import re
import signal
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[1]
_SCRATCH = tempfile.TemporaryDirectory(prefix="ignite_cls-bench-")


def scratch() -> Path:
    """A new empty folder."""
    return Path(tempfile.mkdtemp(dir=_SCRATCH.name))


def data(folder: str, *archives: str) -> Path:
    """A data set from IGNITE_CLS_DATA, which holds either its folder or its archives."""
    if "IGNITE_CLS_DATA" not in os.environ:
        sys.exit(f"Set IGNITE_CLS_DATA to a folder that holds {folder}.")
    source, unpacked = Path(os.environ["IGNITE_CLS_DATA"]).absolute(), Path(_SCRATCH.name)
    if (source / folder).is_dir():
        return source / folder
    for name in () if (unpacked / folder).exists() else archives or [folder]:
        with tarfile.open(source / f"{name}.tar.xz") as archive:
            archive.extractall(unpacked, filter="data")
    return unpacked / folder


def cifar() -> Path:
    return data("cifar-10-batches-bin", "cifar10-train20k", "cifar10-test")


def command(*arguments: object) -> list[str]:
    return [sys.executable, "-m", "ignite_cls", *map(str, arguments)]


def train_command(config: object, *overrides: str, folder: Path | None = None) -> list[str]:
    return command("train", config, "-o", f"Global.output_dir={folder or scratch()}", *overrides)


def seconds_of(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def interleaved(variants: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, list[float]]:
    """Each variant's figure in each round, after one round of warming up. The machine's speed drifts, so only
    figures of the same round are compared."""
    figures: dict[str, list[float]] = {name: [] for name in variants}
    for round_number in range(rounds + 1):
        for name in list(variants)[:: -1 if round_number % 2 else 1]:
            figures[name].append(variants[name]())
    return {name: values[1:] for name, values in figures.items()}


def paired_ratio(numerators: Sequence[float], denominators: Sequence[float]) -> float:
    return statistics.median(a / b for a, b in zip(numerators, denominators, strict=True))


class Contestant:
    """A training process that prints ``step N`` now and then. It is frozen except during its own turn."""

    def __init__(self, arguments: Sequence[str], environment: Mapping[str, str] | None = None) -> None:
        options = {"stdout": subprocess.PIPE, "text": True, "start_new_session": True, "cwd": ROOT}
        self._process = subprocess.Popen(arguments, env=os.environ | dict(environment or {}), **options)
        self._step, self.peak_mb = 0, 0.0
        self.turn()

    def turn(self, least_seconds: float = 1.0) -> float:
        """Steps a second."""
        first_step, started = self._step, time.perf_counter()
        os.killpg(self._process.pid, signal.SIGCONT)
        for line in self._process.stdout:
            if (found := re.search(r"\bstep (\d+)", line)) and time.perf_counter() - started >= least_seconds:
                os.killpg(self._process.pid, signal.SIGSTOP)
                self._step, elapsed = int(found[1]), time.perf_counter() - started
                self.peak_mb = max(self.peak_mb, peak_mb(self._process.pid))
                return (self._step - first_step) / elapsed
        raise RuntimeError(f"{self._process.args} ended early")

    def close(self) -> None:
        os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()


def peak_mb(pid: int | str = "self") -> float:
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def family_mb(pid: int) -> float:
    """The memory of a process and its children, with shared pages counted once."""
    process = psutil.Process(pid)
    return sum(member.memory_full_info().pss for member in (process, *process.children(recursive=True))) / 2**20


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def run_chosen(benchmarks: Sequence[Callable[[], None]]) -> None:
    """Run those named on the command line, or all."""
    by_name = {benchmark.__name__: benchmark for benchmark in benchmarks}
    if unknown := set(sys.argv[1:]) - by_name.keys():
        sys.exit(f"There is no benchmark {unknown.pop()}. Choose from: {', '.join(by_name)}")
    for name in sys.argv[1:] or by_name:
        by_name[name]()

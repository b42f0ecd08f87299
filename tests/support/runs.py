"""Start a run in a process of its own, and read what a run wrote."""

import json
import multiprocessing.util
import re
import resource
import signal
from pathlib import Path

import psutil
import torch

from tests.support.configs import write_config
from tests.support.forked import Launch


def records(folder="run"):
    return [json.loads(line) for line in Path(folder, "metrics.jsonl").read_text().splitlines()]


def without_timings(scores):
    """Nor what only eval adds."""
    extras = ("fps", "best_epoch", "best_step", "estimate", "with_copies")
    return {key: value for key, value in scores.items() if key not in extras}


def run(*arguments, status=0):
    launch = Launch([write_config(word) if isinstance(word, dict) else word for word in arguments], Path("log"))
    assert launch.wait() == status, launch.output
    return launch.output


def weights(folder):
    return torch.load(f"{folder}/latest.pth")["state_dict"]


def _watch_memory():
    """In the command's process: cap its memory, and have it write down by how much that grew."""
    process = psutil.Process()
    start, room = process.memory_info().rss, process.memory_info().data + (6 << 30)
    resource.setrlimit(resource.RLIMIT_DATA, (room, room))
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far

    def write_down():
        peak_kb = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]
        Path("extra_mb").write_text(str((int(peak_kb) * 1024 - start) >> 20))

    multiprocessing.util.Finalize(None, write_down, exitpriority=0)


def peak_of(*arguments):
    """A command's status, its output, and how many MB it needed beyond the libraries."""
    words = [write_config(word) if isinstance(word, dict) else word for word in arguments]
    launch = Launch(words, Path("log"), _watch_memory)
    return launch.wait(), launch.output, int(Path("extra_mb").read_text())


def limit_file_size():
    """In a command's process: a disk that is full after 20 kB."""
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))


def trials_in(folder):
    return [json.loads(line) for line in Path(folder, "trials.jsonl").read_text().splitlines()]

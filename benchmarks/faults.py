"""Kill runs with SIGKILL at random moments, and check that each ends bit-identical to its uninterrupted twin.

python -m benchmarks.faults --kills 100
"""

from __future__ import annotations

import argparse
import json
import os
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

import torch
import yaml
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

from .forked import Launch
from .toy_jobs import classification_job, recognition_job

JOBS = {"classification": classification_job, "recognition": recognition_job}
MOMENTS = (
    "in a save",
    "in an evaluation",
    "in training",
    "in a save",
    "in an evaluation",
    "in training",
    "at start-up",
)
_KILLS_A_RUN = 7
_TIMINGS = ("fps", "seconds", "size", "sizes")


def _leaves(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict | list | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if key not in _TIMINGS:
                yield from _leaves(item, f"{path}/{key}")
    else:
        yield path, value.numpy().tobytes() if isinstance(value, torch.Tensor) else repr(value)


def outcome(folder: Path) -> dict[str, Any]:
    """Everything that a run leaves behind, apart from timings and the settings that say where and how it ran."""
    content: dict[str, Any] = {"summary": json.loads((folder / "summary.json").read_text())}
    for file in folder.glob("*.pth"):
        if "previous" not in file.name:
            content[file.name] = torch.load(file, weights_only=True) | {"config": None}
    content["metrics"] = [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]
    events = (event for file in sorted(folder.glob("events.*")) for event in LegacyEventFileLoader(str(file)).Load())
    content["tensorboard"] = [
        (e.step, v.tag, v.simple_value) for e in events for v in e.summary.value if "fps" not in v.tag
    ]
    content["litter"] = [file.name for file in folder.glob(".*.tmp")]
    return dict(_leaves(content, ""))


def differences(folder: Path, twin: Path) -> list[str]:
    ours, theirs = outcome(folder), outcome(twin)
    return [key for key in ours | theirs if ours.get(key) != theirs.get(key)]


def _kill(launch: Launch, folder: Path, moment: str, rng: random.Random) -> bool:
    """False if the run ended first."""
    if moment == "at start-up":
        time.sleep(rng.uniform(0.05, 0.5))
    elif moment == "in a save":
        stale = set(folder.glob(".*.pth.*.tmp"))
        for _ in range(rng.randint(1, 3)):
            launch.wait_until(lambda seen=stale: set(folder.glob(".*.pth.*.tmp")) - seen, pause=0.0003)
            stale |= set(folder.glob(".*.pth.*.tmp"))
    else:
        marker, times = (
            ("after 1 batches", rng.randint(1, 3)) if moment == "in an evaluation" else ("ETA", rng.randint(1, 7))
        )
        launch.wait_until(lambda: launch.output.count(marker) >= times, pause=0.001)
        time.sleep(rng.uniform(0, 0.002 if moment == "in an evaluation" else 0.03))
    if not launch.is_alive():
        return False
    os.kill(launch.pid, signal.SIGKILL)  # the launcher alone: its ranks and workers must go with it
    if rng.random() < 0.5:
        launch.signal_group(signal.SIGKILL)
    return launch.wait() == -signal.SIGKILL


def torture(root: Path, job: str, ranks: int, kills: int, seed: int) -> tuple[Counter[str], list[str], int]:
    """The kills by moment, what differed from the twin, and the number of runs."""
    rng, config = random.Random(f"{seed}/{job}/{ranks}"), root / "job.yml"
    root.mkdir(parents=True, exist_ok=True)
    config.write_text(yaml.safe_dump(JOBS[job](root / "data", epochs=3 if ranks > 1 else 2)))

    def start(folder: Path, workers: int = 0) -> Launch:
        overrides = (f"Global.output_dir={folder}", f"Train.loader.num_workers={workers}")
        return Launch(["train", config, "--nproc", ranks, "-o", *overrides], root / "output.log")

    def finish(folder: Path) -> None:
        launch = start(folder)
        if launch.wait() != 0:
            raise RuntimeError(launch.output)

    finish(root / "twin")
    delivered, faults = Counter[str](), []
    for run in count(1):
        folder = root / f"run{run}"
        for _ in range(min(_KILLS_A_RUN, kills - delivered.total())):
            moment = MOMENTS[delivered.total() % len(MOMENTS)]
            launch = start(folder, workers=rng.randint(0, 2))
            if not _kill(launch, folder, moment, rng):
                if launch.wait() != 0:
                    raise RuntimeError(launch.output)
                break
            delivered[moment] += 1
        finish(folder)
        faults += [f"{folder.name}{key}" for key in differences(folder, root / "twin")]
        if delivered.total() >= kills or run > kills:
            return delivered, faults, run
    raise AssertionError


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    failed = False
    with tempfile.TemporaryDirectory() as scratch:
        for job in JOBS:
            for ranks in (1, 3):
                kills = -(-arguments.kills // 4)
                delivered, faults, runs = torture(Path(scratch, f"{job}{ranks}"), job, ranks, kills, arguments.seed)
                verdict = f"DIFFERENT: {faults[:5]}" if faults else "all bit-identical"
                print(
                    f"{job}, {ranks} ranks: {delivered.total()} kills in {runs} runs {dict(delivered)}: {verdict}",
                    flush=True,
                )
                failed |= bool(faults) or delivered.total() < kills
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())

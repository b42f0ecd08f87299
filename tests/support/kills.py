"""Kill a run at random moments, resume it, and compare it with its uninterrupted twin."""

from __future__ import annotations

import os
import random
import signal
import time
from collections import Counter
from itertools import count
from pathlib import Path

import yaml

from tests.support.forked import Launch
from tests.support.toy_jobs import classification_job, recognition_job
from tests.support.twins import differences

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

"""Large label files and shards: python -m benchmarks.scale [NAME...]"""

from __future__ import annotations

import os
import shutil
import statistics
import subprocess
import time
from pathlib import Path

import torch
import yaml

from tests.support.published_sets import Builder, write_tar
from tests.support.toy_jobs import random_words, write_words

from .harness import ROOT, family_mb, interleaved, peak_mb, row, run_chosen, scratch, seconds_of, train_command


def _config(lines: int) -> Path:
    """A recogniser on so many lines, which name the same hundred images over and over."""
    folder = scratch()
    block = write_words(folder / "crops_of_a_large_set.txt", random_words(100)).read_text()
    with (folder / "labels.txt").open("w") as file:
        file.writelines(block for _ in range(lines // 100))
    config = {
        "Global": {"epoch_num": 1000, "print_batch_step": 1, "save_epoch_step": None},
        "Architecture": {
            "in_channels": 1,
            "Encoder": {"name": "SmallTextEncoder", "widths": [4, 4, 4], "out_channels": 8},
        },
        "Train": {"dataset": {"name": "SimpleDataSet", "label_file_list": [str(folder / "labels.txt")]}},
    }
    (folder / "config.yml").write_text(yaml.safe_dump(config))
    return folder / "config.yml"


def _start(arguments: list[str]) -> subprocess.Popen:
    return subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True, cwd=ROOT)


def _read_until(process: subprocess.Popen, marker: str) -> float:
    next(line for line in process.stdout if marker in line)
    return time.perf_counter()


def indexing() -> None:
    from ignite_cls.data.sources.label_files import LabelFile

    for lines in (10**6, 10**7):
        config = _config(lines)
        indexed = seconds_of(lambda: LabelFile(config.with_name("labels.txt")))  # noqa: B023
        started = time.perf_counter()
        with _start(train_command(config)) as process:
            first_step = _read_until(process, "ETA") - started
            row(
                f"{lines:,} lines",
                f"indexed in {indexed:.1f} s",
                f"first step after {first_step:.0f} s",
                f"peak {peak_mb(process.pid):,.0f} MB",
            )
            process.kill()


def shards() -> None:
    """A million samples of 8 x 8 pixels, in a hundred shards."""
    folder, data = scratch(), Builder("")
    os.environ["XDG_CACHE_HOME"] = str(folder / "cache")
    pictures = [data.picture(None, size=(8, 8)) for _ in range(10)]
    fields = [((f"{n:05}.png", pictures[n % 10]), (f"{n:05}.cls", b"%d" % (n % 10))) for n in range(10_000)]
    write_tar(folder / "train-000.tar", [member for sample in fields for member in sample])
    for shard in range(1, 100):
        shutil.copy(folder / "train-000.tar", folder / f"train-{shard:03}.tar")
    config = {
        "Global": {"epoch_num": 1, "print_batch_step": 1},
        "Architecture": {"name": "small_cnn"},
        "Train": {"dataset": {"name": "WebDataset", "shards": str(folder / "train-{000..099}.tar")}},
        "Eval": {"split": 0.01},
    }
    (folder / "config.yml").write_text(yaml.safe_dump(config))
    for start in ("first", "second"):
        started = time.perf_counter()
        with _start(train_command(folder / "config.yml")) as process:
            seconds = _read_until(process, "ETA") - started
            _read_until(process, "step 200/")
            peak = f"peak {peak_mb(process.pid):,.0f} MB by step 200"
            row("1,000,000 samples in shards", f"{start} start", f"first step after {seconds:.0f} s", peak)
            process.kill()


def memory() -> None:
    config = _config(10**6)
    for workers in (0, 2, 4):
        with _start(
            train_command(config, "Train.dataset.samples_per_epoch=3200", f"Train.loader.num_workers={workers}")
        ) as process:
            sizes = []
            for epoch in (3, 12):
                _read_until(process, f"epoch {epoch}/")
                sizes.append(f"epoch {epoch}: {family_mb(process.pid):,.0f} MB")
            row("1,000,000 lines", f"{workers} workers", *sizes)
            process.kill()


def resume_position() -> None:
    config, folder = _config(10**6), scratch()
    subprocess.run(
        train_command(config, "Handlers.time_limit.seconds=0.01", folder=folder), check=True, capture_output=True
    )
    checkpoint = torch.load(folder / "latest.pth")

    def first_step_from(step: int) -> float:
        torch.save(checkpoint | {"global_step": step}, folder / "latest.pth")  # as if it had trained that far
        started = time.perf_counter()
        with _start(train_command(config, folder=folder)) as process:
            seconds = _read_until(process, f"step {step + 1}/") - started
            process.kill()
        return seconds

    steps = (1, checkpoint["steps_per_epoch"] - 10)
    for step, seconds in interleaved({step: lambda step=step: first_step_from(step) for step in steps}, 3).items():
        row(
            "resume in 1,000,000 samples", f"from step {step:,}", f"first step after {statistics.median(seconds):.1f} s"
        )


if __name__ == "__main__":
    run_chosen([indexing, shards, memory, resume_position])

"""Exercise AMP, resume, NCCL and throughput on this machine's GPUs: python -m benchmarks.gpu_check

It needs no data and no network. Without a GPU the same checks run on the CPU, and the table says so.
"""

from __future__ import annotations

import json
import math
import os
import signal
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
import yaml
from PIL import Image

from tests.support.kills import JOBS
from tests.support.toy_jobs import random_words, write_words
from tests.support.twins import differences

from .harness import ROOT, command, row, scratch, train_command
from .training_speed import race

GPUS = torch.cuda.device_count()
_ROUNDS = 5


def _job(name: str) -> Path:
    folder = scratch()
    (folder / "job.yml").write_text(yaml.safe_dump(JOBS[name](folder)))
    return folder / "job.yml"


def _output(arguments: list[str]) -> str:
    return subprocess.run(arguments, check=True, capture_output=True, text=True, cwd=ROOT).stdout


def amp(job: Path, dtype: str) -> str:
    folder = scratch()
    _output(train_command(job, "Global.use_amp=true", f"Global.amp_dtype={dtype}", folder=folder))
    records = map(json.loads, (folder / "metrics.jsonl").read_text().splitlines())
    losses = [record["loss"] for record in records if record["split"] == "train"]
    assert math.isfinite(losses[-1]) and losses[-1] < losses[0], f"the loss went from {losses[0]} to {losses[-1]}"
    return f"loss {losses[0]:.2f} -> {losses[-1]:.2f}"


def resume(job: Path, ranks: int, is_exact: bool) -> str:
    twin, folder = scratch(), scratch()
    whole, broken = (
        [*train_command(job, "Global.deterministic=true", folder=f), "--nproc", str(ranks)] for f in (twin, folder)
    )
    _output(whole)
    with subprocess.Popen(broken, stdout=subprocess.PIPE, text=True, cwd=ROOT) as process:
        next(line for line in process.stdout if "step 8/" in line)
        process.send_signal(signal.SIGKILL)
    _output(broken)
    different = differences(folder, twin)
    assert not (different and is_exact), f"{len(different)} values differ, first {different[0]}"
    return "it finished, and differs as CUDA's CTC loss allows" if different else "bit-identical"


def shared_evaluation(job: Path, ranks: int) -> str:
    folder = scratch()
    _output([*train_command(job, "Global.use_sync_bn=true", folder=folder), "--nproc", str(ranks)])
    one, many = (
        json.loads(_output(command("eval", folder, "--json", "--nproc", n, "-o", "Global.deterministic=true")))
        | {"fps": 0}
        for n in (1, ranks)
    )
    assert one == many, f"{one} != {many}"
    return "identical scores"


def _photographs(count: int) -> Path:
    """JPEGs of ImageNet's usual size. The few that differ are linked many times."""
    folder, rng = scratch(), np.random.default_rng(0)
    for number in range(count):
        path = folder / f"class{number % 10}" / f"{number}.jpg"
        path.parent.mkdir(exist_ok=True)
        if number < 10:
            Image.fromarray(rng.integers(0, 256, (60, 80, 3), np.uint8)).resize((500, 375)).save(path, quality=90)
        else:
            os.link(path.with_stem(str(number % 10)), path)
    return folder


def _races() -> None:
    batch_size, count = (128, 25_600) if GPUS else (4, 200)
    settings = {
        "epoch_num": 1000,
        "print_batch_step": 20 if GPUS else 1,
        "use_amp": bool(GPUS),
        "save_epoch_step": None,
    }
    loader = {"batch_size_per_card": batch_size, "drop_last": True}
    photos = {
        "Global": settings,
        "Architecture": {"name": "torchvision:resnet50"},
        "Train": {"dataset": {"name": "ImageFolder", "data_dir": str(_photographs(count))}, "loader": loader},
    }
    labels = write_words(scratch() / "words.txt", random_words(200))
    labels.write_text(labels.read_text() * (count // 200))
    dataset = {"name": "SimpleDataSet", "label_file_list": [str(labels)]}
    words = {
        "Global": settings | {"character_dict_path": "EN_symbol_dict.txt"},
        "Architecture": yaml.safe_load((ROOT / "configs/svtrv2_tiny.yml").read_text())["Architecture"],
        "Optimizer": {"lr": 1e-4},
        "Train": {"dataset": dataset, "loader": loader},
    }
    # timm has no recognisers.
    for title, config, peers in (("resnet50", photos, ["lightning", "timm"]), ("SVTRv2-tiny", words, ["lightning"])):
        for absent in (peer for peer in peers if not find_spec(peer)):
            row(title, absent, "not raced: it is not installed")
        race(title, config, ["plain", *filter(find_spec, peers)], rounds=_ROUNDS)


def _verdict(check: Callable[[], str]) -> tuple[str, str]:
    try:
        return "ok", check()
    except (AssertionError, subprocess.CalledProcessError) as error:
        return "FAILED", (getattr(error, "stderr", "") or str(error)).strip().splitlines()[-1]


def main() -> int:
    ranks, backend = (min(GPUS, 3), "NCCL") if GPUS else (2, "gloo")
    print(f"{GPUS} x {torch.cuda.get_device_name()}" if GPUS else "There is no GPU here, so this checks the CPU only.")
    checks: dict[str, Callable[[], str]] = {}
    for name in JOBS:
        job, is_exact = _job(name), name == "classification" or not GPUS
        checks |= {f"{name}: AMP in {dtype}": partial(amp, job, dtype) for dtype in ("bfloat16", "float16")}
        checks[f"{name}: resume"] = partial(resume, job, 1, is_exact)
        if ranks > 1:
            checks[f"{name}: resume on {ranks} ranks, {backend}"] = partial(resume, job, ranks, is_exact)
            checks[f"{name}: evaluation on {ranks} ranks, {backend}"] = partial(shared_evaluation, job, ranks)
    with ThreadPoolExecutor(4 if GPUS else 1) as pool:  # these jobs are tiny, and mostly wait for torch's import
        verdicts = dict(zip(checks, pool.map(_verdict, checks.values()), strict=True))
    for title, verdict in verdicts.items():
        row(title, *verdict)
    if ranks == 1:
        row("NCCL", "not checked", "it needs two GPUs")
    _races()
    return int(any(outcome == "FAILED" for outcome, _ in verdicts.values()))


if __name__ == "__main__":
    sys.exit(main())

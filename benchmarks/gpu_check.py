"""Exercise AMP, resume, NCCL and throughput on this machine's GPUs: python -m benchmarks.gpu_check

Without a GPU the same checks run on the CPU, and the table says so.
"""

from __future__ import annotations

import json
import math
import os
import signal
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import torch
import yaml

from tests.support.kills import JOBS
from tests.support.twins import differences

from . import components, training_speed
from .harness import ROOT, command, row, scratch, train_command

GPUS = torch.cuda.device_count()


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


def resume(job: Path, ranks: int) -> str:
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
    assert not different, f"{len(different)} values differ, first {different[0]}"
    return "bit-identical"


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


def main() -> int:
    ranks, backend = (min(GPUS, 3), "NCCL") if GPUS else (2, "gloo")
    print(f"{GPUS} x {torch.cuda.get_device_name()}" if GPUS else "There is no GPU here, so this checks the CPU only.")
    checks: dict[str, Callable[[], str]] = {}
    for name in JOBS:
        job = _job(name)
        checks |= {f"{name}: AMP in {dtype}": lambda j=job, d=dtype: amp(j, d) for dtype in ("bfloat16", "float16")}
        checks[f"{name}: resume"] = lambda j=job: resume(j, 1)
        if ranks > 1:
            checks[f"{name}: resume on {ranks} ranks, {backend}"] = lambda j=job: resume(j, ranks)
            checks[f"{name}: evaluation on {ranks} ranks, {backend}"] = lambda j=job: shared_evaluation(j, ranks)
    failed = False
    for title, check in checks.items():
        try:
            row(title, "ok", check())
        except (AssertionError, subprocess.CalledProcessError) as error:
            failed = True
            row(title, "FAILED", (getattr(error, "stderr", "") or str(error)).strip().splitlines()[-1])
    if ranks == 1:
        row("NCCL", "not checked", "it needs two GPUs")
    if GPUS and "IGNITE_CLS_DATA" in os.environ:
        for benchmark in (
            training_speed.small_cnn,
            training_speed.resnet18,
            training_speed.svtrv2,
            components.ema,
            components.checkpoint,
        ):
            benchmark()
    else:
        speed = json.loads(_output(command("profile", "openrec", "--data", "--json")))
        row(
            "throughput of the main job",
            "ok",
            f"{speed['model_samples_per_s']:,.0f} img/s; with a GPU and IGNITE_CLS_DATA, peers are raced too",
        )
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())

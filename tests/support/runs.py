"""Start a run in a process of its own, and read what a run wrote."""

import json
from pathlib import Path

import torch

from tests.support.configs import write_config
from tests.support.forked import Launch


def records(folder="run"):
    return [json.loads(line) for line in Path(folder, "metrics.jsonl").read_text().splitlines()]


def without_timings(scores):
    return {key: value for key, value in scores.items() if key not in ("fps", "best_epoch", "best_step")}


def run(*arguments, status=0):
    launch = Launch([write_config(word) if isinstance(word, dict) else word for word in arguments], Path("log"))
    assert launch.wait() == status, launch.output
    return launch.output


def weights(folder):
    return torch.load(f"{folder}/latest.pth")["state_dict"]

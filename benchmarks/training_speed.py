"""The real command, with its default handlers, against its peers: python -m benchmarks.training_speed [NAME...]"""

from __future__ import annotations

import statistics
import subprocess
import sys
from contextlib import ExitStack, closing
from pathlib import Path

import yaml

from tests.support.twins import differences

from .harness import (
    ROOT,
    Contestant,
    cifar,
    data,
    interleaved,
    paired_ratio,
    row,
    run_chosen,
    scratch,
    seconds_of,
    train_command,
)

ROUNDS = 15


def race(
    title: str, config: dict, peers: list[str], variants: dict[str, list[str]] | None = None, rounds: int = ROUNDS
) -> None:
    file = scratch() / "config.yml"
    file.write_text(yaml.safe_dump(config))
    commands = {"ours": train_command(file)} | {
        peer: [sys.executable, "-m", "benchmarks.peers", peer, file] for peer in peers
    }
    commands |= {name: train_command(file, *overrides) for name, overrides in (variants or {}).items()}
    with ExitStack() as stack:
        contestants = {name: stack.enter_context(closing(Contestant(words))) for name, words in commands.items()}
        speeds = interleaved({name: contestant.turn for name, contestant in contestants.items()}, rounds)
    for name, values in speeds.items():
        images = statistics.median(values) * config["Train"]["loader"]["batch_size_per_card"]
        ratio = f"ours is {paired_ratio(speeds['ours'], values):.2f}x" if name != "ours" else ""
        row(title, name, f"{images:,.0f} img/s", ratio, f"peak {contestants[name].peak_mb:,.0f} MB")


def _on_cifar(architecture: dict, print_every: int) -> dict:
    transforms = [{"RandomCrop": {"size": 32, "padding": 4}}, "RandomHorizontalFlip"]
    return {
        "Global": {"epoch_num": 1000, "print_batch_step": print_every},
        "Architecture": architecture,
        "Train": {
            "dataset": {"name": "CIFAR10", "data_dir": str(cifar()), "transforms": transforms},
            "loader": {"batch_size_per_card": 128, "drop_last": True},
        },
    }


SMALL_CNN = {"name": "small_cnn", "widths": [32, 64, 128, 128], "depth": 1}


def small_cnn() -> None:
    race("small CNN", _on_cifar(SMALL_CNN, 10), ["plain", "lightning", "limit"])


def resnet18() -> None:
    race("resnet18", _on_cifar({"name": "torchvision:resnet18"}, 6), ["plain", "lightning", "limit"])


def svtrv2() -> None:
    transforms = ["PARSeqAugPIL", {"RecTVResize": {"image_shape": [32, 128], "padding": False}}]
    dataset = {
        "name": "SimpleDataSet",
        "label_file_list": [str(data("iiit5k") / "train.txt")],
        "transforms": transforms,
    }
    config = {
        "Global": {"epoch_num": 1000, "print_batch_step": 2, "character_dict_path": "EN_symbol_dict.txt"},
        "Architecture": yaml.safe_load((ROOT / "configs/svtrv2_tiny.yml").read_text())["Architecture"],
        "Optimizer": {"lr": 1e-4},
        "Train": {"dataset": dataset, "loader": {"batch_size_per_card": 32, "drop_last": True}},
    }
    race("SVTRv2-tiny", config, ["limit"])


def compiled() -> None:
    race("small CNN", _on_cifar(SMALL_CNN, 50), [], {"compiled": ["Global.compile=true"]})


def busy_neighbour() -> None:
    def beside_busy(action):
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as neighbour:
            try:
                return action()
            finally:
                neighbour.kill()

    with closing(
        Contestant(train_command("openrec", "Global.epoch_num=1000", "Global.print_batch_step=20", "Eval=null"))
    ) as job:
        speeds = interleaved({"idle": job.turn, "busy": lambda: beside_busy(job.turn)}, ROUNDS)

    def short_run() -> Path:
        folder = scratch()
        subprocess.run(
            train_command("openrec", "Global.epoch_num=1", "Train.dataset.num_samples=1600", folder=folder),
            check=True,
            capture_output=True,
        )
        return folder

    same = "NOT the same" if differences(short_run(), beside_busy(short_run)) else "bit-identical"
    row("main job beside a busy process", f"{paired_ratio(speeds['busy'], speeds['idle']):.0%} of idle speed", same)


def start_up() -> None:
    def until(arguments: list[str], marker: str) -> float:
        with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True, cwd=ROOT) as process:
            seconds = seconds_of(lambda: next(line for line in process.stdout if marker in line))
            process.kill()
        return seconds

    imports = [sys.executable, "-u", "-c", "import torch, ignite.engine; print('done')"]
    variants = {
        "imports": lambda: until(imports, "done"),
        "ours": lambda: until(train_command("openrec", "Global.print_batch_step=1"), "step 1/"),
    }
    seconds = interleaved(variants, 5)
    extra = statistics.median(a - b for a, b in zip(seconds["ours"], seconds["imports"], strict=True))
    row(
        "start to first step",
        f"{extra:.1f} s after importing torch and Ignite ({statistics.median(seconds['imports']):.1f} s)",
    )


if __name__ == "__main__":
    run_chosen([small_cnn, resnet18, svtrv2, compiled, busy_neighbour, start_up])

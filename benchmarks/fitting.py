"""fit, unedited, scored on pictures that it is not given: python -m benchmarks.fitting [NAME...]"""

from __future__ import annotations

import importlib.util
import json
import random
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
from PIL import Image

from .harness import cifar, command, data, family_mb, row, run_chosen, scratch
from .pretrained import output_of

PICTURE_SETS = ("tiles", "steel", "malaria", "hymenoptera")


def fitted(train: Path, test: Path, *options: object, score: str = "acc") -> Path:
    folder, started, peak = scratch() / "fit", time.perf_counter(), 0.0
    with (folder.parent / "log").open("w") as log:
        process = subprocess.Popen(command("fit", train, "--out", folder, *options), stdout=log)
        while process.poll() is None:
            try:
                peak = max(peak, family_mb(process.pid))
            except (psutil.Error, OSError):  # it has just ended
                continue
            time.sleep(0.25)
    seconds, summary = time.perf_counter() - started, json.loads((folder / "summary.json").read_text())
    tested = json.loads(output_of(command("eval", folder, test, "--json")))[score]
    printed = "{value:.3f} [{low:.3f}, {high:.3f}]".format(**summary["estimate"][score])
    figures = f"test {score} {tested:.3f}", f"printed {printed}", f"{seconds:.1f} s", f"{peak:,.0f} MB"
    row(train.parent.name, *options, *figures, "{trials} trials: {winner}".format(**summary["fit"]))
    return folder


def splits(name: str) -> tuple[Path, Path]:
    return data(name) / "train", data(name) / ("val" if name == "hymenoptera" else "test")


def cifar_folders(file_name: str, start: int = 0, stop: int | None = None) -> Path:
    """Those records of the files that match, as class folders."""
    root = scratch() / "cifar" / "pictures"
    records = np.concatenate([np.fromfile(file, np.uint8) for file in sorted(cifar().glob(file_name))])
    for number, record in enumerate(records.reshape(-1, 3073)[start:stop]):
        (root / f"class{record[0]}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(record[1:].reshape(3, 32, 32).transpose(1, 2, 0)).save(root / f"class{record[0]}/{number}.png")
    return root


def two_minutes() -> None:
    for name in PICTURE_SETS:
        fitted(*splits(name), "--time", "2m")


def rivals() -> None:
    """With the same two minutes."""
    for name in PICTURE_SETS:
        for rival, module in (("timm", "timm_finetune"), ("autogluon", "autogluon_fit")):
            if importlib.util.find_spec(rival):
                started = time.perf_counter()
                accuracy = output_of([sys.executable, "-m", f"benchmarks.{module}", *map(str, splits(name)), "120"])
                row(
                    name, rival, f"test acc {float(accuracy.split()[-1]):.3f}", f"{time.perf_counter() - started:.0f} s"
                )


def in_a_hurry() -> None:
    """A third of what release 0.1.0's init and train take on the EPYC."""
    for name, seconds in zip(PICTURE_SETS, (19, 11, 18, 10), strict=True):
        fitted(*splits(name), "--time", f"{seconds}s")


def large() -> None:
    fitted(cifar_folders("data_batch_*"), cifar_folders("test_batch.bin", stop=2000), "--time", "2m")


def random_labels() -> None:
    train, test = splits("malaria")
    shuffled, files = scratch() / "random" / "train", sorted(train.glob("*/*"))
    labels = random.Random(0).sample([file.parent.name for file in files], len(files))
    for file, label in zip(files, labels, strict=True):
        (shuffled / label).mkdir(parents=True, exist_ok=True)
        shutil.copy(file, shuffled / label)
    fitted(shuffled, test, "--time", "1m")


def distillation() -> None:
    """200 labelled thumbnails, alone and with 3,000 others."""
    train, others = cifar_folders("data_batch_1.bin", stop=200), cifar_folders("data_batch_2.bin", stop=3000)
    test = cifar_folders("test_batch.bin", stop=2000)
    for options in ([], ["--unlabelled", others]):
        fitted(train, test, "--time", "2m", "--max-latency", "3ms", *options)


def scenes() -> None:
    fitted(data("miml") / "train.csv", data("miml") / "test.csv", "--time", "100s", score="map")


def latency() -> None:
    import onnxruntime

    for name in ("steel", "malaria"):
        folder = fitted(data(name) / "train", data(name) / "test", "--time", "1m", "--max-latency", "5ms")
        output_of(command("export", folder, "--out", folder / "model.onnx"))
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session, times = onnxruntime.InferenceSession(folder / "model.onnx", options), []
        (given,) = session.get_inputs()
        for _ in range(100):
            image, started = np.zeros((1, *given.shape[1:]), np.float32), time.perf_counter()
            session.run(None, {given.name: image})
            times.append(time.perf_counter() - started)
        row(name, f"the export takes {1000 * np.median(times):.1f} ms")


if __name__ == "__main__":
    run_chosen([two_minutes, rivals, in_a_hurry, large, random_labels, scenes, latency, distillation])

"""Several labels, calibrate and audit, on real data: python -m benchmarks.decisions [NAME...]

PP_OCR names PP-OCRv6 small's .onnx file.
"""

from __future__ import annotations

import csv
import json
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from PIL import Image

from ignite_cls.evaluation.operating_points import calibration_error

from .harness import ROOT, cifar, command, data, row, run_chosen, scratch
from .pretrained import output_of, pp_ocr, unedited

Rows = list[tuple[Path, str]]


def _timed(*arguments: object) -> tuple[dict[str, Any], str]:
    started = time.perf_counter()
    answer = json.loads(output_of(command(*arguments, "--json")))
    return answer, f"{time.perf_counter() - started:.0f} s"


def label_file(rows: Sequence[tuple[Path, str]]) -> Path:
    file = scratch() / "labels.txt"
    file.write_text("".join(f"{path}\t{label}\n" for path, label in rows), encoding="utf-8")
    return file


def _crops(split: str) -> Rows:
    lines = (data("iiit5k") / f"{split}.txt").read_text(encoding="utf-8").splitlines()
    return [(data("iiit5k") / name, label) for name, label in (line.split(maxsplit=1) for line in lines)]


def several_labels() -> None:
    unedited("MIML", data("miml"), "map")


def false_positives() -> None:
    run, source = scratch(), data("cifake")
    settings = [f"Global.output_dir={run}", "Metric.target_fpr=0.01", "Eval.split=0.1"]
    output_of(
        command("train", ROOT / "configs/deepfake.yml", "-o", *settings, f"Train.dataset.data_dir={source}/train")
    )
    for target in (0.01, 0.05):
        account, seconds = _timed("calibrate", run, "--out", run / f"{target}.pth", "--target-fpr", target)
        (rates,) = account["thresholds"].values()
        test, _ = _timed("eval", run / f"{target}.pth", source / "test")
        row(f"CIFAKE at {target:.0%}", seconds, f"printed {rates['fpr']}", f"test fpr {test['fpr']}, tpr {test['tpr']}")


def temperature() -> None:
    """Tuned on 300 of IIIT5K's training crops, calibrated on 1,000 others, and scored on its test set."""
    crops, folder = _crops("train"), scratch()
    tuned = unedited("300 IIIT5K crops", label_file(crops[:900:3]), "acc", "--pretrained", pp_ocr())
    account, seconds = _timed("calibrate", tuned, label_file(crops[1000:]), "--out", folder / "calibrated.pth")
    row("Temperature", account["temperature"], seconds)
    for model in (tuned, folder / "calibrated.pth"):
        output_of(command("eval", model, data("iiit5k") / "test.txt", "--csv", folder / "rows.csv", "--force"))
        with (folder / "rows.csv").open(newline="", encoding="utf-8") as file:
            columns = np.array([(each["confidence"], each["correct"]) for each in csv.DictReader(file)], float).T
        row(model.name, f"calibration error {calibration_error(*columns):.4f}")


def _audited(name: str, rows: Rows, architecture: dict[str, Any], copied: int = 40) -> None:
    """With 5% of the labels swapped, and some images copied at half size and JPEG quality 60."""
    rng, folder, given = np.random.default_rng(0), scratch(), list(rows)
    order = rng.permutation(len(rows)).tolist()
    swapped, originals = order[: len(rows) // 20], order[-copied:]
    for index in swapped:
        while given[index][1].lower() == rows[index][1].lower():
            given[index] = rows[index][0], rows[rng.integers(len(rows))][1]
    for index in originals:
        image = Image.open(rows[index][0]).convert("RGB")
        image.resize((image.width // 2, image.height // 2)).save(folder / f"{index}.jpg", quality=60)
        given.append((folder / f"{index}.jpg", rows[index][1]))
    dataset = {"name": "SimpleDataSet", "label_file_list": str(label_file(given))}
    (folder / "job.yml").write_text(yaml.safe_dump({"Architecture": architecture, "Train": {"dataset": dataset}}))
    found, seconds = _timed("audit", folder / "job.yml", "--out", folder / "audit")
    top = {each["path"] for each in found["suspects"][: len(swapped)]}
    paired = {each[key] for each in found["duplicates"] for key in ("path", "other_path")}
    row(
        f"{name}, {len(given):,} images",
        f"{np.mean([str(rows[index][0]) in top for index in swapped]):.1%} of the top suspects are swapped",
        f"{sum(str(folder / f'{index}.jpg') in paired for index in originals)} of {copied} copies found",
        f"{len(found['duplicates']):,} duplicates and {len(found['outliers']):,} outliers in all",
        seconds,
    )


def audit_photos() -> None:
    rows = [(path, path.parent.name) for path in sorted(data("hymenoptera").glob("*/*/*.jpg"))]
    _audited("Ants and bees", rows, {"name": "small_cnn"})
    with (data("miml") / "train.csv").open(newline="") as file:
        records = [record for record in csv.reader(file) if record[1:].count("1") == 1][:400]
    rows = [(data("miml") / "images" / Path(name).name, str(flags.index("1"))) for name, *flags in records]
    _audited("Landscapes", rows, {"name": "small_cnn"})


def audit_words() -> None:
    _audited("IIIT5K", _crops("train"), {"pretrained": str(pp_ocr())})


def thumbnails(count: int) -> Rows:
    """CIFAR-10's training images, and then crops and turns of them."""
    files = sorted(cifar().glob("data_batch_*.bin"))
    records = np.concatenate([np.fromfile(file, np.uint8).reshape(-1, 3073) for file in files])
    folder, rows = scratch(), []
    for index in range(count):
        view, record = index // len(records), records[index % len(records)]
        image = Image.fromarray(record[1:].reshape(3, 32, 32).transpose(1, 2, 0))
        image = image.crop((view, 0, 23 + view, 23)) if view > 7 else image
        (image.transpose(Image.Transpose(view % 7)) if view else image).resize((32, 32)).save(folder / f"{index}.png")
        rows.append((folder / f"{index}.png", str(record[0])))
    return rows


def audit_thumbnails() -> None:
    _audited("CIFAR-10", thumbnails(6000), {"name": "small_cnn"})


def audit_scale() -> None:
    """The judge is small, so that the rest of the work shows."""
    rows = thumbnails(200_000)
    judge = {"name": "hf:facebook/dinov2-small", "pretrained": True, "input_size": [42, 42]}
    for count in (20_000, 200_000):
        _audited("CIFAR-10", rows[:count], judge)


if __name__ == "__main__":
    run_chosen([several_labels, false_positives, temperature, audit_photos, audit_words, audit_thumbnails, audit_scale])

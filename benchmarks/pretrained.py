"""init and train, unedited, on real data: python -m benchmarks.pretrained [NAME...]

PP_OCR names PP-OCRv6 small's .onnx file.
"""

from __future__ import annotations

import csv
import json
import os
import subprocess
import sys
import time
from pathlib import Path

from .harness import ROOT, command, data, row, run_chosen, scratch


def output_of(arguments: list[str], folder: Path = ROOT) -> str:
    return subprocess.run(arguments, check=True, stdout=subprocess.PIPE, text=True, cwd=folder).stdout


def unedited(name: str, source: Path, score: str, *options: object) -> Path:
    """Prints the score on the test split or, without one, the last model's on the validation split."""
    folder, started = scratch(), time.perf_counter()
    said = output_of(command("init", source, "--out", "job.yml", *options), folder)
    output_of(command("train", "job.yml"), folder)
    seconds, summary = time.perf_counter() - started, json.loads((folder / "output/job/summary.json").read_text())
    plan = [line.strip() for line in said.splitlines() if line.strip().startswith(("Start", "Expected"))]
    row(name, f"{score} {(summary.get('test') or summary['last'])[score]:.4f}", f"{seconds:.0f} s", *plan)
    return folder / "output/job/best.pth"


def pp_ocr() -> Path:
    if "PP_OCR" not in os.environ:
        sys.exit("Set PP_OCR to PP-OCRv6 small's .onnx file.")
    return Path(os.environ["PP_OCR"]).absolute()


def scored(name: str, model: Path, labels: Path, *options: object) -> None:
    scores = json.loads(output_of(command("eval", model, labels, "--json", *options)))
    row(name, *(f"{score} {scores[score]:.4f}" for score in ("acc", "strict_acc", "cer")))


def handwriting() -> None:
    unedited("DHSD", data("dhsd"), "strict_acc", "--pretrained", pp_ocr())
    scored("DHSD, untuned", pp_ocr(), data("dhsd") / "test.csv")


def scene_words() -> None:
    source, labels = data("iiit5k"), scratch() / "train.txt"
    lines = (source / "train.txt").read_text(encoding="utf-8").splitlines()[::6][:300]
    labels.write_text("".join(f"{source}/{line}\n" for line in lines), encoding="utf-8")
    tuned = unedited("300 IIIT5K crops, on those held out", labels, "acc", "--pretrained", pp_ocr())
    scored("IIIT5K's test set, tuned", tuned, source / "test.txt")
    scored("IIIT5K's test set, untuned", pp_ocr(), source / "test.txt")


def _beside_timm(name: str, folder: Path) -> None:
    unedited(name, folder, "acc")
    started = time.perf_counter()
    script = [sys.executable, "-m", "benchmarks.timm_finetune", str(folder / "train"), str(folder / "val")]
    row(f"{name}, timm", f"acc {float(output_of(script)):.4f}", f"{time.perf_counter() - started:.0f} s")


def ants_and_bees() -> None:
    _beside_timm("Ants and bees", data("hymenoptera"))


def landscapes() -> None:
    """Those of MIML's photographs that have one label: 400 to train on, and 150 to score."""
    source, folder = data("miml"), scratch()
    for table, split, count in (("train.csv", "train", 400), ("test.csv", "val", 150)):
        with (source / table).open(newline="") as file:
            (_, *classes), *records = csv.reader(file)
        for image, *flags in [record for record in records if record[1:].count("1") == 1][:count]:
            link = folder / split / classes[flags.index("1")] / Path(image).name
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(source / "images" / link.name)
    _beside_timm("400 landscapes", folder)


def thumbnails() -> None:
    unedited("CIFAKE", data("cifake"), "acc")


if __name__ == "__main__":
    run_chosen([handwriting, scene_words, ants_and_bees, landscapes, thumbnails])

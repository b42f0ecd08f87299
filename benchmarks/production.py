"""Exported models against what people serve today: python -m benchmarks.production [NAME...]

PP_OCR names PP-OCRv6 small's .onnx file.
"""

from __future__ import annotations

import re
import statistics
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import torch

from ignite_cls import Predictor

from .harness import command, data, interleaved, paired_ratio, row, run_chosen, scratch, seconds_of
from .pretrained import output_of, pp_ocr, unedited

ROUNDS = 6


def _rapidocr() -> Callable[[list[Path]], list[str]]:
    from rapidocr import RapidOCR
    from rapidocr.ch_ppocr_rec import TextRecInput

    settings = {
        "Rec.model_path": str(pp_ocr()),
        "EngineConfig.onnxruntime.intra_op_num_threads": torch.get_num_threads(),
    }
    recogniser = RapidOCR(params=settings | {"Global.log_level": "error"})._load_rec_model()
    return lambda paths: list(recogniser(TextRecInput([cv2.imread(str(path)) for path in paths])).txts)


def _texts(predictor: Predictor, paths: list[Path]) -> list[str]:
    return [answer.text for answer in predictor(paths)]


def _letters_and_digits(text: str) -> str:
    return re.sub("[^a-z0-9]", "", text.lower())


def scene_words() -> None:
    """Tuned on 300 training crops, and quantised on 500 others. Each round reads its own sixth of the test set."""
    source, folder = data("iiit5k"), scratch()
    lines = [f"{source}/{line}\n" for line in (source / "train.txt").read_text(encoding="utf-8").splitlines()]
    (folder / "tuning.txt").write_text("".join(lines[::6][:300]), encoding="utf-8")
    (folder / "others.txt").write_text("".join(lines[1::4]), encoding="utf-8")
    tuned = unedited("300 IIIT5K crops", folder / "tuning.txt", "acc", "--pretrained", pp_ocr())
    race(tuned, folder / "others.txt")


def race(tuned: Path, calibration: Path) -> None:
    source, folder, readers = data("iiit5k"), scratch(), {"RapidOCR": _rapidocr()}
    for name, options in (("float32", []), ("int8", ["--int8", "--data", calibration])):
        row(output_of(command("export", tuned, "--out", folder / f"{name}.onnx", *options)).strip())
        readers[name] = partial(_texts, Predictor(folder / f"{name}.onnx"))
    lines = (source / "test.txt").read_text(encoding="utf-8").splitlines()
    truths = {source / name: _letters_and_digits(text) for name, text in (line.split(maxsplit=1) for line in lines)}
    readings: dict[str, dict[Path, str]] = {name: {} for name in readers}
    parts = {name: iter([list(truths)[:32], *(list(truths)[k::ROUNDS] for k in range(ROUNDS))]) for name in readers}

    def speed(name: str) -> float:
        paths = next(parts[name])
        return len(paths) / seconds_of(lambda: readings[name].update(zip(paths, readers[name](paths), strict=True)))

    speeds = interleaved({name: partial(speed, name) for name in readers}, ROUNDS)
    for name, values in speeds.items():
        accuracy = statistics.fmean(
            _letters_and_digits(readings[name][path]) == truth for path, truth in truths.items()
        )
        ratio = paired_ratio(values, speeds["RapidOCR"])
        row(name, f"{statistics.median(values):.0f} crops/s", f"{ratio:.2f}x", f"accuracy {accuracy:.4f}")


def resnet18() -> None:
    """ImageNet's published weights, on the 125 samples."""
    source, folder = data("imagenet_samples"), scratch()
    settings = [f"Global.class_list_path={source}/synsets.txt", f"Eval.dataset.data_dir={source}/val"]
    options = ["--int8", "--max-loss", 1, "--out", folder / "int8.onnx", "-o", *settings]
    row("resnet18", output_of(command("export", "imagenet_eval", *options)).strip())


if __name__ == "__main__":
    run_chosen([scene_words, resnet18])

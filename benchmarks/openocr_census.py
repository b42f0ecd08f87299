"""Every stock recognition config of OpenOCR: python -m benchmarks.openocr_census [PART OF A NAME...]

Each gets 2 training steps, an evaluation and a predict. Only paths and sizes are overridden.
"""

from __future__ import annotations

import contextlib
import io
import operator
import shutil
import sys
import time
from pathlib import Path
from typing import Any

import torch
import yaml
from PIL import Image

from ignite_cls.commands import main
from ignite_cls.tasks.recognition.openocr.library import INSTALL, location

from .harness import data, row, scratch


def four_crops(folder: Path) -> tuple[Path, Path, Path]:
    """Of one aspect bucket, so that they make two batches: a label file, an LMDB, and one image."""
    source = data("iiit5k")
    rows = [line.split(maxsplit=1) for line in (source / "train.txt").read_text(encoding="utf-8").splitlines()]
    chosen = [
        (source / name, text) for name, text in rows if round(operator.truediv(*Image.open(source / name).size)) == 3
    ][:4]
    (folder / "labels.txt").write_text("".join(f"{path}\t{text}\n" for path, text in chosen), encoding="utf-8")
    assert command("pack", folder / "labels.txt", "--out", folder / "lmdb")[0] == 0
    return folder / "labels.txt", folder / "lmdb", chosen[0][0]


def overrides(stock: dict[str, Any], root: Path, labels: Path, lmdb: Path, output: Path) -> list[str]:
    settings = {"Global.output_dir": output, "Global.epoch_num": 1, "Global.pretrained_model": "null"}
    if dictionary := stock.get("Global", {}).get("character_dict_path"):
        settings["Global.character_dict_path"] = root / dictionary
    paths = {"data_dir": lmdb, "data_dir_list": f"[{lmdb}]", "label_file_list": f"[{labels}]"}
    for split in stock.keys() & {"Train", "Eval"}:
        settings |= {f"{split}.dataset.{key}": path for key, path in paths.items() if key in stock[split]["dataset"]}
        settings |= {f"{split}.loader.batch_size_per_card": 2, f"{split}.loader.num_workers": 0}
        settings |= {f"{split}.sampler.first_bs": 2} if "sampler" in stock[split] else {}
    return [f"{key}={value}" for key, value in settings.items()]


def command(*arguments: object) -> tuple[int, str]:
    log = io.StringIO()
    with contextlib.redirect_stdout(log), contextlib.redirect_stderr(log):
        try:
            status = main([str(argument) for argument in arguments])
        except Exception as error:
            return 1, f"{log.getvalue()}Error: {type(error).__name__}: {error}"
    return status, log.getvalue()


def verdict(config: Path, root: Path, labels: Path, lmdb: Path, image: Path, output: Path) -> str:
    stock = yaml.safe_load(config.read_text(encoding="utf-8"))
    status, log = command("train", config, "-o", *overrides(stock, root, labels, lmdb, output))
    if not status:
        checkpoint = torch.load(output / "latest.pth", mmap=True)
        if (checkpoint["global_step"], checkpoint["evaluation"]["num_samples"]) != (2, 4):
            return "fails: it did not make 2 steps and score 4 samples"
        status, log = command("predict", output / "best.pth", image)
    if status:
        return f"fails: {log.partition('Error: ')[2].strip().replace(str(root), '')[:300]}"
    return "passes, with OpenOCR's parts" if "are OpenOCR's" in log else "passes, natively"


def census(wanted: list[str]) -> None:
    if (root := location()) is None:
        sys.exit(f"Run this in OpenOCR's checkout, or: {INSTALL}")
    folder, verdicts = scratch(), []
    files = four_crops(folder)
    for config in sorted((root / "configs/rec").rglob("*.y*ml")):
        name, started = str(config.relative_to(root / "configs/rec")), time.perf_counter()
        if not wanted or any(part in name for part in wanted):
            verdicts.append(verdict(config, root, *files, folder / "run"))
            shutil.rmtree(folder / "run", ignore_errors=True)
            row(name, verdicts[-1], f"{time.perf_counter() - started:.0f} s")
    passed = [each for each in verdicts if each.startswith("passes")]
    print(f"{len(passed)} of {len(verdicts)} pass, {passed.count('passes, natively')} of them natively.")


if __name__ == "__main__":
    census(sys.argv[1:])

"""Whole pages, new scripts and forgetting: python -m benchmarks.pages [NAME...]

PP_OCR names PP-OCRv6 small's recogniser. Its detector lies beside it.
"""

from __future__ import annotations

import io
import json
import random
import re
import subprocess
import time
from collections import Counter
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
from PIL import Image, ImageFilter
from rapidfuzz.distance import Levenshtein

from ignite_cls import Predictor
from ignite_cls.pages.detection import TextDetector
from ignite_cls.pages.finding import marked_pages_in
from ignite_cls.pages.reader import PageReader
from ignite_cls.pages.scans import scan_at
from tests.support.printed_pages import printed

from .harness import command, data, family_mb, interleaved, paired_ratio, row, run_chosen, scratch, seconds_of
from .pretrained import output_of, pp_ocr, scored

_WORDS = re.findall(r"\b[A-Za-z][a-z]{1,9}\b[,.]?", " ".join(topics.values()))


def _detector() -> Path:
    return pp_ocr().with_name(pp_ocr().name.replace("_rec", "_det"))


def _cer(truths: list[str], readings: list[str]) -> float:
    pairs = [(" ".join(a.split()), " ".join(b.split())) for a, b in zip(truths, readings, strict=True)]
    return sum(Levenshtein.distance(*pair) for pair in pairs) / sum(len(truth) for truth, _ in pairs)


def _fitted(train: Path, duration: str) -> Path:
    folder, started = scratch(), time.perf_counter()
    output_of(command("fit", train, "--out", folder, "--time", duration, "--pretrained", pp_ocr()))
    summary = json.loads((folder / "summary.json").read_text())
    rendered = (summary[when]["rendered_acc"] for when in ("start", "fit"))
    row(train.parent.name, f"{time.perf_counter() - started:.0f} s", "rendered text: {} to {}".format(*rendered))
    return folder


def handwriting() -> None:
    test = data("peraire") / "test"
    scans = sorted(test.glob("*.jpg"))
    truths = [" ".join(marked_pages_in(str(scan.with_suffix(".xml")))[0].words) for scan in scans]
    for name, model in (("untuned", pp_ocr()), ("tuned", _fitted(data("peraire") / "train", "8m"))):
        for way in (["--lines"], ["--detector", _detector()]):
            output_of(command("read", model, test, *way, "--format", "text", "--out", out := scratch()))
            row(name, way[0], f"cer {_cer(truths, [(out / f'{x.stem}.txt').read_text() for x in scans]):.4f}")
        row(name, output_of(command("eval", model, test, "--detector", _detector())).strip())


def greek() -> None:
    for name, model in (("untuned", pp_ocr()), ("tuned", _fitted(data("greek") / "train", "4m"))):
        scored(f"Greek, {name}", model, data("greek") / "test")
        scored(f"IIIT5K, {name}", model, data("iiit5k") / "test.txt")


def _phrase(rng: random.Random, length: int) -> str:
    start = rng.randrange(len(_WORDS) - 30)
    return " ".join(_WORDS[start : start + 30])[:length].rpartition(" ")[0] or "item"


def _receipt(rng: random.Random) -> tuple[Image.Image, str]:
    points, rows = rng.choice([16, 20, 28]), rng.randint(22, 40)
    pitch, placed = round(points * rng.uniform(1.25, 1.6)), []
    for number in range(rows):
        text = _phrase(rng, rng.randint(9, 24))
        cells = [(text.upper() if rng.random() < 0.7 else text, 2)]
        if number < 5:
            cells = [(f"{text.upper()} {rng.randrange(10**6)}-X", rng.randint(3, 7))]
        elif rng.random() < 0.7:
            cells += [(str(rng.randint(1, 9)), 18)] * (rng.random() < 0.5) + [(f"{rng.uniform(0, 99):.2f}", 21)]
        placed += [(cell, left * points, 3 * points + number * pitch) for cell, left in cells]
    font = rng.choice(["DejaVuSansMono.ttf", "DejaVuSans.ttf", "STIXGeneral.ttf"])
    page = printed(placed, (27 * points, 6 * points + rows * pitch), font, points)
    return page.image, " ".join(page.texts)


def _letter(rng: random.Random) -> tuple[Image.Image, str]:
    placed = [(_phrase(rng, 85), 120, 150 + 36 * number) for number in range(40)]
    page = printed(placed, (1240, 1754), "STIXGeneral.ttf", 24)
    return page.image, " ".join(page.texts)


def _scanned(image: Image.Image, rng: random.Random) -> bytes:
    """Askew, blurred, faded unevenly, noisy and compressed."""
    image = image.convert("L").rotate(rng.uniform(-1.2, 1.2), Image.Resampling.BICUBIC, fillcolor=255)
    noise, ink = (
        np.random.default_rng(rng.randrange(99)),
        1 - np.asarray(image.filter(ImageFilter.GaussianBlur(0.7))) / 255,
    )
    fading = np.asarray(Image.fromarray(noise.uniform(0.25, 1, (12, 40)).astype(np.float32)).resize(image.size))
    pixels = 235 - 220 * ink * fading + noise.normal(0, 7, ink.shape)
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).convert("RGB").save(file := io.BytesIO(), "JPEG", quality=60)
    return file.getvalue()


def _share_of_words(truths: list[str], readings: list[str]) -> float:
    """F1, in any order, so that the order of RapidOCR's boxes is not held against it."""
    bags = [(Counter(a.split()), Counter(b.split())) for a, b in zip(truths, readings, strict=True)]
    return 2 * sum((a & b).total() for a, b in bags) / sum(a.total() + b.total() for a, b in bags)


def printed_pages() -> None:
    from rapidocr import RapidOCR

    files = {"Det.model_path": str(_detector()), "Rec.model_path": str(pp_ocr()), "Global.log_level": "error"}
    rapid, reader, detector = RapidOCR(params=files), PageReader(Predictor(pp_ocr())), TextDetector(_detector())
    ways = {
        "read": lambda file: reader.with_detector(detector, scan_at(file, 0), file).text,
        "RapidOCR": lambda file: " ".join(rapid(file).txts),
    }
    for make, count in ((_receipt, 8), (_letter, 2)):
        rng, folder, read = random.Random(0), scratch(), {}
        images, truths = zip(*(make(rng) for _ in range(count)), strict=True)
        for number, image in enumerate(images):
            (folder / f"{number}.jpg").write_bytes(_scanned(image, rng))
        scans = [str(folder / f"{number}.jpg") for number in range(count)]

        def timed(name: str, scans: list[str] = scans, read: dict = read) -> float:
            return seconds_of(lambda: read.update({name: [*map(ways[name], scans)]}))

        seconds = interleaved({name: lambda name=name: timed(name) for name in ways}, 2)
        for name in ways:
            scores = f"cer {_cer([*truths], read[name]):.4f}", f"words {_share_of_words([*truths], read[name]):.4f}"
            speed = (
                f"{seconds[name][0] / count:.2f} s a page",
                f"{paired_ratio(seconds['RapidOCR'], seconds[name]):.2f}x",
            )
            row(make.__name__.strip("_"), name, *scores, *speed)


def long_pdf() -> None:
    """200 pages of A4 at 150 dpi, with a few lines each, into a searchable PDF."""
    rng, file = random.Random(0), scratch() / "long.pdf"
    pages = [
        Image.open(io.BytesIO(_scanned(printed([_phrase(rng, 40)] * 2, (1240, 1754), points=36).image, rng)))
        for _ in range(4)
    ]
    pages[0].save(file, save_all=True, append_images=(pages * 50)[1:], resolution=150)
    options = "--detector", _detector(), "--format", "pdf", "--out", scratch()
    process, used = subprocess.Popen(command("read", pp_ocr(), file, *options)), []
    while process.poll() is None:
        used.append(family_mb(process.pid))
        time.sleep(0.2)
    row(f"{file.stat().st_size >> 20} MB", *(f"{part.max():.0f} MB" for part in np.array_split(used, 5)))


if __name__ == "__main__":
    run_chosen([handwriting, greek, printed_pages, long_pdf])

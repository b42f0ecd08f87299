"""Scripts, lengths and constraints: python -m benchmarks.text [NAME...]

The scripts need Debian's fonts-noto-core and fonts-dejavu-core, and the lexicon needs PP_OCR.
"""

from __future__ import annotations

import random
import string
import time
from collections.abc import Callable
from pathlib import Path

from rapidfuzz.distance import Levenshtein

from ignite_cls import Predictor
from tests.support.scripts import DEJAVU, NOTO_DEVANAGARI, write_lines

from .harness import data, interleaved, row, run_chosen, scratch, seconds_of
from .pretrained import pp_ocr, scored, unedited


def _rendered(text_of: Callable[[random.Random], str], font: Path, count: int, direction: str = "ltr") -> Path:
    return write_lines(scratch(), text_of, font, {"train": count, "test": 500}, direction)


def _word(rng: random.Random, letters: str, least: int = 2, most: int = 6) -> str:
    return "".join(rng.choices(letters, k=rng.randint(least, most)))


def arabic() -> None:
    def line(rng: random.Random) -> str:
        first, last = (_word(rng, "ابتثجحخدذرزسشصضطظعغفقكلمنهوية") for _ in range(2))
        number, eastern = f"{rng.randrange(5000):,}", _word(rng, "٠١٢٣٤٥٦٧٨٩", 1, 4)
        between = rng.choice([number, eastern, f"{rng.randrange(100)}%", _word(rng, "abcdefghijkmnopqrstuvwxyzé")])
        return " ".join([first, between, last][: rng.randint(2, 3)])

    unedited("Arabic", _rendered(line, DEJAVU, 4000, "rtl"), "strict_acc", "--pretrained", "none")


def hindi() -> None:
    def syllable(rng: random.Random) -> str:
        consonants = "्".join(rng.choices("कखगघचछजझटठडढणतथदधनपफबभमयरलवशषसह", k=1 + (rng.random() < 0.1)))
        return consonants + rng.choice(["", "", "", *"ािीुूेैोौ"]) + "ं" * (rng.random() < 0.1)

    def line(rng: random.Random) -> str:
        return " ".join("".join(syllable(rng) for _ in range(rng.randint(1, 4))) for _ in range(rng.randint(1, 2)))

    folder = _rendered(line, NOTO_DEVANAGARI, 4000)
    unedited("Hindi", folder, "strict_acc", "--pretrained", "none")


def lengths() -> None:
    def line(rng: random.Random) -> str:
        length = rng.randint(*rng.choice([(1, 2), (3, 10), (11, 80)]))
        text = " ".join(_word(rng, string.ascii_lowercase + string.digits, 2, 10) for _ in range(30))
        return text[:length].strip()

    folder = _rendered(line, DEJAVU, 3000)
    predictor = Predictor(unedited("1 to 80 characters", folder, "strict_acc", "--pretrained", "none"))
    names, truths = zip(*(line.split("\t") for line in (folder / "test.txt").read_text().splitlines()), strict=True)
    pairs = list(zip(truths, (each.prediction for each in predictor([folder / name for name in names])), strict=True))
    for least, most in ((1, 2), (3, 10), (11, 59), (60, 80)):
        own = [(truth, reading) for truth, reading in pairs if least <= len(truth) <= most]
        cer = sum(Levenshtein.distance(*pair) for pair in own) / sum(len(truth) for truth, _ in own)
        row(
            f"{least} to {most}",
            f"{len(own)} lines",
            f"exact {sum(a == b for a, b in own) / len(own):.4f}",
            f"cer {cer:.4f}",
        )


def lexicon() -> None:
    labels, folder, rng = data("iiit5k") / "test.txt", scratch(), random.Random(0)
    names, truths = zip(*(line.split("\t") for line in labels.read_text(encoding="utf-8").splitlines()), strict=True)
    (folder / "own.txt").write_text("\n".join(truths), encoding="utf-8")
    scored("IIIT5K", pp_ocr(), labels)
    scored("IIIT5K, with its own words", pp_ocr(), labels, "--lexicon", folder / "own.txt")

    others = {
        rng.choice([str.lower, str.upper, str.title])(_word(rng, string.ascii_lowercase, 4, 11)) for _ in range(102_000)
    }
    crops = [labels.parent / name for name in names[::15]]
    predictors = {"free": Predictor(pp_ocr())}
    for name, words in (
        ("100,000 words with the truth", [*set(truths), *others]),
        ("100,000 words without it", [*others]),
    ):
        (folder / "large.txt").write_text("\n".join(words[:100_000]), encoding="utf-8")
        started = time.perf_counter()
        predictors[name] = Predictor(pp_ocr(), lexicon=folder / "large.txt")
        row(name, f"opens in {time.perf_counter() - started:.1f} s")
    seconds = interleaved({name: lambda p=p: seconds_of(lambda: p(crops)) for name, p in predictors.items()}, 3)
    for name in list(predictors)[1:]:
        added = sorted(a - b for a, b in zip(seconds[name], seconds["free"], strict=True))[1]
        row(name, f"adds {1000 * added / len(crops):.1f} ms a crop")


if __name__ == "__main__":
    run_chosen([arabic, hindi, lengths, lexicon])

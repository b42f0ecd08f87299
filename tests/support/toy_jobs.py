"""Two tiny jobs that between them use everything a resume must get right."""

from __future__ import annotations

import random
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont


def write_class_folders(root: Path, counts: dict[str, int], size: int = 16, seed: int = 0, suffix: str = "png") -> Path:
    """Noisy pictures whose class shows in one colour channel."""
    rng = np.random.default_rng(seed)
    for name, count in counts.items():
        (root / name).mkdir(parents=True, exist_ok=True)
        for number in range(count):
            pixels = rng.integers(0, 200, (size, size, 3), np.uint8)
            pixels[..., ord(name[0]) % 3] += rng.integers(0, 56, dtype=np.uint8)
            Image.fromarray(pixels).save(root / name / f"{number}.{suffix}")
    return root


def random_words(count: int, seed: int = 0, alphabet: str = "abcdef123") -> list[str]:
    rng = random.Random(seed)
    return ["".join(rng.choices(alphabet, k=rng.randint(1, 6))) for _ in range(count)]


def write_words(label_file: Path, words: list[str]) -> Path:
    """Crops of different widths, in a folder beside their label file."""
    folder, font = label_file.with_suffix(""), ImageFont.load_default(20)
    folder.mkdir(parents=True, exist_ok=True)
    for number, word in enumerate(words):
        image = Image.new("RGB", (int(font.getlength(word)) + 12, 28), (255, 255 - number % 50, 250 - len(folder.name)))
        ImageDraw.Draw(image).text((6, 2), word, "black", font)
        image.save(folder / f"{number}.png")
    label_file.write_text("".join(f"{folder.name}/{n}.png\t{word}\n" for n, word in enumerate(words)), encoding="utf-8")
    return label_file


def _common(epochs: int) -> dict[str, Any]:
    return {
        "Global": {
            "epoch_num": epochs,
            "accumulation_steps": 2,
            "grad_clip_val": 5,
            "print_batch_step": 1,
            "eval_batch_step": 5,
            "save_iter_step": [0, 3],
            "cal_metric_during_train": True,
        },
        "LRScheduler": {"name": "OneCycleLR", "warmup_epoch": 0.5},
        "Metric": {"every_batches": 1, "main_indicator": "loss"},
        "Handlers": {
            "ema": {"decay": 0.8, "loss_gate": True, "gate_window": 4, "start_step": 2},
            "checkpoint": {"keep_last": 2},
        },
    }


def classification_job(root: Path, epochs: int = 3) -> dict[str, Any]:
    """With dropout, mixup, a balanced sampler, a frozen part, early stopping, and one corrupt file."""
    train = write_class_folders(root / "train", {"a": 40, "b": 20, "c": 23})
    (train / "c" / "3.png").write_bytes((train / "c" / "3.png").read_bytes()[:200])
    transforms = [{"ColorJitter": {"brightness": 0.2}}, {"JPEG": {"p": 0.5}}, {"RandomHorizontalFlip": None}]
    job = _common(epochs)
    job["Handlers"] |= {
        "mixup": {"alpha": 0.4, "cutmix_alpha": 1.0},
        "freeze": {"parts": ["features.[02]"], "until_step": 4},
        "early_stopping": {"patience": 4, "min_delta": 0.01},
    }
    return job | {
        "Architecture": {"name": "small_cnn", "widths": [8, 16], "dropout": 0.3},
        "Optimizer": {"name": "ConvMuon", "lr": 0.01, "weight_decay": 0.1},
        "Train": {
            "dataset": {"name": "ImageFolder", "data_dir": str(train), "transforms": transforms},
            "sampler": {"name": "BalancedSampler"},
            "loader": {"batch_size_per_card": 4},
        },
        "Eval": {
            "dataset": {
                "name": "ImageFolder",
                "data_dir": str(write_class_folders(root / "val", dict.fromkeys("abc", 7), seed=1)),
            },
            "loader": {"batch_size_per_card": 4},
        },
    }


def recognition_job(root: Path, epochs: int = 3) -> dict[str, Any]:
    """With stochastic depth, PARSeq's augmentation, a subsampled file and aspect-ratio buckets."""
    train, val = (
        write_words(root / "train.txt", random_words(70)),
        write_words(root / "val.txt", random_words(21, seed=1)),
    )
    encoder = {
        "name": "SVTRv2LNConvTwo33",
        "dims": [16, 32],
        "depths": [1, 1],
        "num_heads": [1, 2],
        "use_pos_embed": False,
    }
    encoder |= {"mixer": [["Conv"], ["FGlobal"]], "sub_k": [[2, 1]], "feat2d": True, "drop_path_rate": 0.3}
    return _common(epochs) | {
        "Architecture": {"Encoder": encoder, "Decoder": {"name": "RCTCDecoder"}},
        "Optimizer": {"name": "AdamW", "lr": 0.003, "weight_decay": 0.05, "filter_bias_and_bn": True},
        "Train": {
            "dataset": {
                "name": "SimpleDataSet",
                "label_file_list": [str(train)],
                "ratio_list": 0.9,
                "transforms": ["PARSeqAugPIL"],
            },
            "sampler": {"name": "RatioSampler", "first_bs": 4},
        },
        "Eval": {
            "dataset": {"name": "SimpleDataSet", "label_file_list": [str(val)]},
            "loader": {"batch_size_per_card": 4},
        },
    }


def scene(rng: np.random.Generator, tint: Any = 0, side: int = 64, detail: int = 8) -> Image.Image:
    """Smooth, like a photograph."""
    coarse = (rng.normal(110, 30, (detail, detail, 3)) + tint).clip(0, 255).astype(np.uint8)
    return Image.fromarray(coarse).resize((side, side), Image.Resampling.BICUBIC)


def write_plates(root: Path, levels: dict[str, tuple[int, int]], seed: int = 0, spread: int = 12) -> Path:
    """Noisy plates that only their brightness tells apart. ``levels`` has each class's count and mean."""
    rng = np.random.default_rng(seed)
    for name, (count, level) in levels.items():
        (root / name).mkdir(parents=True, exist_ok=True)
        for number in range(count):
            pixels = rng.normal(rng.normal(level, spread), 15, (16, 16, 3)).clip(0, 255).astype(np.uint8)
            Image.fromarray(pixels).save(root / name / f"{number}.png")
    return root


def write_colours(root, classes, count, seed=0):
    """Blotchy pictures whose class is their tint."""
    rng = np.random.default_rng(seed)
    for name in classes:
        (root / name).mkdir(parents=True)
        for number in range(count):
            pixels = rng.integers(0, 170, (8, 8, 3), np.uint8)
            pixels[..., ord(name) % 3] += 70
            Image.fromarray(pixels).resize((32, 32)).save(root / name / f"{number}.png")
    return root


def write_marks(root: Path, count: int, size: tuple[int, int], side: int, seed: int = 0) -> dict[str, tuple[int, int]]:
    """Grey clouds with a red or a blue square somewhere. Gives the square's left and top, by the file."""
    rng, corners = np.random.default_rng(seed), {}
    for colour in ("red", "blue"):
        (root / colour).mkdir(parents=True)
        for number in range(count):
            picture = Image.fromarray(rng.integers(60, 200, (6, 8), np.uint8)).resize(size).convert("RGB")
            left, top = corners[str(root / colour / f"{number}.png")] = tuple(int(rng.integers(x - side)) for x in size)
            picture.paste(colour, (left, top, left + side, top + side))
            picture.save(root / colour / f"{number}.png")
    return corners

"""Novelty, heatmaps and the choice of what to label: python -m benchmarks.after_training [NAME...]"""

from __future__ import annotations

import json
import shutil
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageDraw
from sklearn.metrics import roc_auc_score

from ignite_cls import Prediction, Predictor
from ignite_cls.autoconfig.stacks import STARTS
from ignite_cls.inference.label_next import most_worth_labelling
from ignite_cls.optim.ridge import Labels, fit_head

from .fitting import cifar_folders, splits
from .harness import command, data, row, run_chosen, scratch
from .pretrained import output_of

_SEEDS, _ROUNDS = 10, 3
_MARK_SIDE = 24


def _fitted(train: Path, *options: str) -> Path:
    output_of(command("fit", train, "--out", folder := scratch(), *options))
    return folder


def _auroc(ordinary: list[Prediction], strange: list[Prediction]) -> float:
    return roc_auc_score([0] * len(ordinary) + [1] * len(strange), [each.novelty for each in ordinary + strange])


def novelty() -> None:
    train, test = splits("steel")
    predictor = Predictor(_fitted(train))
    own, insects = predictor(test), predictor(data("hymenoptera") / "val")
    flagged = (f"{np.mean([each.unfamiliar for each in answers]):.1%}" for answers in (own, insects))
    row("steel against ants and bees", f"AUROC {_auroc(own, insects):.4f}", "flagged: {} and {}".format(*flagged))


def unknown_class() -> None:
    (train, test), areas = splits("steel"), []
    for left_out in sorted(train.iterdir()):
        others = shutil.copytree(train, scratch() / "train", ignore=shutil.ignore_patterns(left_out.name))
        answers = Predictor(_fitted(others, "--time", "30s"))(test)
        is_new = [Path(each.path).parent.name == left_out.name for each in answers]
        areas.append(roc_auc_score(is_new, [each.novelty for each in answers]))
        row(f"steel without {left_out.name}", f"AUROC {areas[-1]:.3f}")
    row("mean", f"AUROC {np.mean(areas):.3f}")


def _with_marks(photos: list[Path], rng: np.random.Generator) -> tuple[Path, dict[str, np.ndarray]]:
    """Landscapes with a white ring or cross, a tenth of their side across. Gives each mark's left and top."""
    root, corners = scratch(), {}
    for number, photo in enumerate(photos):
        picture, kind = Image.open(photo).convert("RGB").resize((240, 240)), ("ring", "cross")[number % 2]
        (root / kind).mkdir(exist_ok=True)
        left, top = corners[str(root / kind / f"{number}.png")] = rng.integers(240 - _MARK_SIDE, size=2)
        right, bottom, pen = left + _MARK_SIDE, top + _MARK_SIDE, ImageDraw.Draw(picture)
        pen.rectangle((left, top, right, bottom), "black")
        if kind == "ring":
            pen.ellipse((left, top, right, bottom), outline="white", width=4)
        else:
            pen.line((left, top, right, bottom), "white", 4)
            pen.line((left, bottom, right, top), "white", 4)
        picture.save(root / kind / f"{number}.png")
    return root, corners


def heatmaps() -> None:
    photos, rng = sorted((data("miml") / "images").iterdir()), np.random.default_rng(0)
    (train, _), (test, corners) = _with_marks(photos[:160], rng), _with_marks(photos[-20:], rng)
    for start in STARTS[:2]:
        folder = _fitted(train, "--time", "40s", "--pretrained", start)
        lines = output_of(command("predict", folder, test, "--heatmaps", scratch(), "--json")).splitlines()
        records = [*map(json.loads, lines)]
        hits = [((x["peak"] - corners[x["path"]]) // (_MARK_SIDE + 1) == 0).all() for x in records]
        right = [x["prediction"] == Path(x["path"]).parent.name for x in records]
        row(start, f"{sum(right)} of {len(records)} right", f"the peak is on the mark in {sum(hits)}")


def _features(predictor: Predictor, folder: Path) -> tuple[torch.Tensor, torch.Tensor]:
    answers = predictor(folder)
    classes = np.unique([Path(each.path).parent.name for each in answers], return_inverse=True)[1]
    return torch.from_numpy(np.stack([each.features for each in answers])), torch.from_numpy(classes)


def _after_labelling(pool: tuple, test: tuple, seed: int, picks_at_random: bool) -> float:
    """From three pictures of each class, with as many more in each round."""
    (features, classes), rng = pool, np.random.default_rng(seed)
    targets, order = torch.nn.functional.one_hot(classes).float(), rng.permutation(len(classes))
    known = [index for k in range(targets.shape[1]) for index in order[classes[order] == k][:3]]
    count = len(known)
    for round_number in range(_ROUNDS + 1):
        weight, bias, _ = fit_head([[features[known]]], Labels(targets[known], np.arange(len(known))))
        if round_number == _ROUNDS:
            break
        rest, confidences = order[~np.isin(order, known)], (features @ weight.T + bias).softmax(1).amax(1).tolist()
        answers = [Prediction("", confidences[k], str(k), features=features[k].numpy()) for k in rest]
        known += [int(x.path) for x in (answers[:count] if picks_at_random else most_worth_labelling(answers, count))]
    return float(((test[0] @ weight.T + bias).argmax(1) == test[1]).float().mean())


def label_next() -> None:
    """On MobileNetV3's features, which are computed once."""
    sets = {name: splits(name) for name in ("tiles", "malaria", "hymenoptera")}
    sets["cifar10"] = cifar_folders("data_batch_1.bin", stop=1500), cifar_folders("test_batch.bin", stop=1000)
    for name, (train, test) in sets.items():
        predictor = Predictor(_fitted(train, "--time", "20s", "--pretrained", STARTS[0]), features=True)
        pool, tested = _features(predictor, train), _features(predictor, test)
        ours, chance = (np.array([_after_labelling(pool, tested, seed, x) for seed in range(_SEEDS)]) for x in (0, 1))
        error = (ours - chance).std(ddof=1) / _SEEDS**0.5
        row(
            name, f"picked {ours.mean():.3f}", f"at random {chance.mean():.3f}", f"the gap's standard error {error:.3f}"
        )


if __name__ == "__main__":
    run_chosen([novelty, unknown_class, heatmaps, label_next])

"""Single parts against their usual counterparts: python -m benchmarks.components [NAME...]"""

from __future__ import annotations

import multiprocessing
import statistics
from concurrent.futures import ProcessPoolExecutor
from itertools import islice
from pathlib import Path

import psutil
import torch
import torchvision
from ignite.engine import Engine
from PIL import Image

from ignite_cls import handlers
from ignite_cls.config.loading import load_config
from ignite_cls.experiment.build import build_experiment
from ignite_cls.support.processes import tune_process

from .harness import data, interleaved, paired_ratio, peak_mb, row, run_chosen, scratch, seconds_of

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def _timed(action):
    def measure() -> float:
        return seconds_of(lambda: (action(), torch.cuda.synchronize() if DEVICE.type == "cuda" else None))

    return measure


def _rows(title: str, seconds: dict[str, list[float]], reference: str) -> None:
    for name, values in seconds.items():
        ratio = "" if name == reference else f"{paired_ratio(seconds[reference], values):.2f}x as fast"
        row(title, name, f"{1000 * statistics.median(values):,.1f} ms", ratio)


def photos() -> None:
    from torchvision import transforms

    folder, threads = data("hymenoptera") / "train", torch.get_num_threads()
    torch.set_num_threads(1)
    files = sorted(folder.glob("*/*.*"))
    steps = [transforms.RandomResizedCrop(224), transforms.RandomHorizontalFlip(), transforms.ToTensor()]
    usual = transforms.Compose([*steps, transforms.Normalize((0.5,) * 3, (0.25,) * 3)])

    def with_torchvision() -> None:
        for start in range(0, len(files), 25):
            torch.stack([usual(Image.open(file).convert("RGB")) for file in files[start : start + 25]])

    def ours(cache_dir: Path | None):
        transforms = [{"RandomResizedCrop": {"size": 224}}, "RandomHorizontalFlip"]
        dataset = {"name": "ImageFolder", "data_dir": folder, "transforms": transforms, "cache_dir": cache_dir}
        config = {
            "Architecture": {"name": "small_cnn"},
            "Train": {"dataset": dataset, "loader": {"batch_size_per_card": 25, "num_workers": 0}},
        }
        feed = build_experiment(load_config(config, ["Global.device=cpu"])).training
        batches = feed.batches(0, 10**6)
        return _timed(
            lambda: [
                feed.prepare(batch, torch.device("cpu"))[0].shape for batch in islice(batches, feed.steps_per_epoch)
            ]
        )

    variants = {"Pillow and torchvision": _timed(with_torchvision), "ours": ours(None), "ours, cached": ours(scratch())}
    _rows(f"{len(files)} photos on one core", interleaved(variants, 11), "Pillow and torchvision")
    torch.set_num_threads(threads)


def ema() -> None:
    from timm.utils import ModelEmaV3

    model = torchvision.models.resnet50().to(DEVICE)
    ours, theirs = handlers.ModelEMA(model), ModelEmaV3(model)
    variants = {"timm": _timed(lambda: theirs.update(model)), "ours": _timed(ours.update)}
    _rows("EMA update, resnet50", interleaved(variants, 101), "timm")


def checkpoint() -> None:
    model, folder = torchvision.models.resnet50().to(DEVICE), scratch()
    optimizer = torch.optim.AdamW(model.parameters())
    model(torch.randn(2, 3, 64, 64, device=DEVICE)).sum().backward()
    optimizer.step()
    engine, saver = Engine(lambda engine, batch: engine.interrupt()), handlers.ModelCheckpoint(folder, model, optimizer)
    saver.attach(engine)

    def one_epoch() -> float:
        pause = seconds_of(lambda: engine.run([0], max_epochs=10**6))
        saver.close()  # the write goes on behind the training, and must not slow the other variant
        return pause

    state = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
    one_epoch()
    variants = {"torch.save": _timed(lambda: torch.save(state, folder / "plain.pth")), "ours": one_epoch}
    _rows("pause for a checkpoint, resnet50 with AdamW", interleaved(variants, 7), "torch.save")
    engine.logger.disabled = True  # Ignite would report the interrupted run as a failure once it is collected


def _score(library: str, rows: int, classes: int) -> tuple[float, float]:
    """Seconds, and the extra megabytes at the peak."""
    import torchmetrics

    torch.manual_seed(0)
    logits, targets = torch.randn(rows, classes), torch.randint(classes, (rows,))
    if library == "ours":
        metrics = [handlers.AUROC(), handlers.Precision(), handlers.Recall()]
    else:
        kinds = (torchmetrics.AUROC, torchmetrics.Precision, torchmetrics.Recall)
        metrics = [kind("multiclass", num_classes=classes, average="macro", validate_args=False) for kind in kinds]

    def score() -> None:
        for batch in zip(logits.split(256), targets.split(256), strict=True):
            for metric in metrics:
                metric.update(batch) if library == "ours" else metric.update(*batch)
        for metric in metrics:
            metric.compute()

    before = psutil.Process().memory_info().rss / 2**20
    return seconds_of(score), peak_mb() - before


def metrics() -> None:
    cases = {"torchmetrics": ("torchmetrics", 50_000, 1000), "ours": ("ours", 50_000, 1000)}
    cases |= {"ours, 50,000 x 100": ("ours", 50_000, 100), "ours, 500,000 x 100": ("ours", 500_000, 100)}
    context, memory = multiprocessing.get_context("forkserver"), {}
    context.set_forkserver_preload(["torchmetrics", "torchvision", "ignite_cls.experiment.build"])

    def in_new_process(name: str) -> float:
        with ProcessPoolExecutor(1, context) as pool:
            seconds, memory[name] = pool.submit(_score, *cases[name]).result()
        return seconds

    seconds = interleaved({name: lambda name=name: in_new_process(name) for name in cases}, 3)
    title = "AUROC, precision and recall"
    _rows(f"{title}, 50,000 x 1,000", {name: seconds[name] for name in ("torchmetrics", "ours")}, "torchmetrics")
    row(title, "extra memory", f"torchmetrics {memory['torchmetrics']:,.0f} MB", f"ours {memory['ours']:,.0f} MB")
    row(
        title,
        "ten times the rows",
        f"{paired_ratio(seconds['ours, 500,000 x 100'], seconds['ours, 50,000 x 100']):.1f}x the time",
    )


if __name__ == "__main__":
    tune_process()  # for both sides alike
    run_chosen([photos, ema, checkpoint, metrics])

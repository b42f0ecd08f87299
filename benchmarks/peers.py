"""The loops that training speed is compared with: python -m benchmarks.peers PEER CONFIG"""

from __future__ import annotations

import sys
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from ignite_cls.config.loading import load_config
from ignite_cls.support.processes import tune_process, usable_cores


def _report(step: int, config: dict) -> None:
    if step % config["Global"]["print_batch_step"] == 0:
        print(f"step {step}", flush=True)


def limit(config: dict) -> None:
    """The tuned bare step on one resident batch."""
    tune_process()
    from ignite_cls.experiment.build import build_experiment
    from ignite_cls.optim.factory import build_optimizer

    experiment = build_experiment(config)
    model, feed, runtime = experiment.model.train(), experiment.training, experiment.runtime
    inputs, targets = feed.prepare(next(feed.batches(0, 1)), runtime.device)
    inputs, criterion, optimizer = (
        runtime.in_memory_format(inputs),
        experiment.task.criterion(None),
        build_optimizer(config["Optimizer"], model),
    )
    for group in optimizer.param_groups:
        group["lr"] = 1e-6  # once a batch is learnt, its gradients turn denormal, which is slow
    for step in count(1):
        loss = criterion(model(inputs), targets)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        if step % config["Global"]["print_batch_step"] == 0:
            loss.item()
        _report(step, config)


def _cifar(config: dict) -> tuple:
    import torch
    from PIL import Image
    from torchvision import transforms

    from ignite_cls.data.sources.standard import cifar10
    from ignite_cls.models import build_model

    source = cifar10("train", config["Train"]["dataset"]["data_dir"])
    steps = [transforms.RandomCrop(32, padding=4), transforms.RandomHorizontalFlip(), transforms.ToTensor()]
    transform = transforms.Compose([*steps, transforms.Normalize((0.5,) * 3, (0.25,) * 3)])

    def sample(row: int) -> tuple:
        return transform(Image.fromarray(source.read(row))), source.classes.index(source.label(row))

    return build_model(config["Architecture"], 10), _Rows(len(source), sample), torch.nn.functional.cross_entropy


def _photos(config: dict) -> tuple:
    import torch
    from torchvision import datasets, transforms

    from ignite_cls.models import build_model

    steps = [transforms.RandomResizedCrop(224, (0.35, 1)), transforms.RandomHorizontalFlip(), transforms.ToTensor()]
    transform = transforms.Compose([*steps, transforms.Normalize((0.5,) * 3, (0.25,) * 3)])
    images = datasets.ImageFolder(config["Train"]["dataset"]["data_dir"], transform)
    return build_model(config["Architecture"], len(images.classes)), images, torch.nn.functional.cross_entropy


def _words(config: dict) -> tuple:
    """With our model, which has OpenOCR's layers, and without augmentation."""
    import torch
    from PIL import Image
    from torchvision import transforms

    from ignite_cls.data.readers.dictionary import ENGLISH_CHARACTERS
    from ignite_cls.models import build_model

    file = Path(config["Train"]["dataset"]["label_file_list"][0])
    rows = [line.split("\t") for line in file.read_text(encoding="utf-8").splitlines()]
    transform = transforms.Compose(
        [transforms.Resize((32, 128), 3), transforms.ToTensor(), transforms.Normalize(0.5, 0.5)]
    )

    def sample(row: int) -> tuple:
        label = [ENGLISH_CHARACTERS.index(character) + 1 for character in rows[row][1]]
        return transform(Image.open(file.parent / rows[row][0]).convert("RGB")), torch.tensor(
            label + [0] * (25 - len(label))
        )

    def ctc(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        frames = torch.full((len(logits),), logits.shape[1])
        return torch.nn.functional.ctc_loss(
            logits.float().log_softmax(2).transpose(0, 1), labels, frames, (labels > 0).sum(1)
        )

    return build_model(config["Architecture"], len(ENGLISH_CHARACTERS) + 1), _Rows(len(rows), sample), ctc


@dataclass
class _Rows:
    count: int
    sample: Callable[[int], tuple]

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, row: int) -> tuple:
        return self.sample(row)


def _tutorial_parts(config: dict) -> tuple:
    """The model, the loader and the loss."""
    import torch

    kinds = {"CIFAR10": _cifar, "ImageFolder": _photos, "SimpleDataSet": _words}
    model, images, criterion = kinds[config["Train"]["dataset"]["name"]](config)
    on_gpu = torch.cuda.is_available()
    workers = min(32, usable_cores() - 1) if on_gpu else 0  # on two cores, workers only take time from the model
    options = {"num_workers": workers, "pin_memory": on_gpu, "persistent_workers": workers > 0, "drop_last": True}
    loader = torch.utils.data.DataLoader(
        images, config["Train"]["loader"]["batch_size_per_card"], shuffle=True, **options
    )
    return model, loader, criterion


def plain(config: dict) -> None:
    _loop(*_tutorial_parts(config), config, is_tuned=False)


def timm(config: dict) -> None:
    """As timm's train.py runs: its loader, which normalises on the device, channels last, and no wait in a step."""
    import torch
    from timm.data import create_loader

    model, tutorial, criterion = _tutorial_parts(config)
    options = {
        "is_training": True,
        "scale": (0.35, 1),
        "color_jitter": None,
        "num_workers": max(1, tutorial.num_workers),
    }
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    loader = create_loader(tutorial.dataset, (3, 224, 224), tutorial.batch_size, device=device, **options)
    _loop(model.to(memory_format=torch.channels_last), loader, criterion, config, is_tuned=True)


def _loop(model: Any, loader: Any, criterion: Any, config: dict, is_tuned: bool) -> None:
    import torch

    device, step = "cuda" if torch.cuda.is_available() else "cpu", 0
    torch.backends.cudnn.benchmark = is_tuned
    optimizer = torch.optim.AdamW(model.to(device).parameters(), lr=config["Optimizer"]["lr"])
    while True:
        for images, labels in loader:
            optimizer.zero_grad()
            images = images.contiguous(memory_format=torch.channels_last) if is_tuned else images
            with torch.autocast(device, torch.bfloat16, enabled=config["Global"]["use_amp"]):
                loss = criterion(model(images.to(device)), labels.to(device))
            loss.backward()
            optimizer.step()
            step += 1
            if not is_tuned or step % config["Global"]["print_batch_step"] == 0:
                loss.item()
            _report(step, config)


def lightning(config: dict) -> None:
    import logging

    import lightning
    import torch

    model, loader, criterion = _tutorial_parts(config)

    class Module(lightning.LightningModule):
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def training_step(self, batch: tuple) -> torch.Tensor:
            return criterion(self.model(batch[0]), batch[1])

        def on_train_batch_end(self, *_: object) -> None:
            _report(self.global_step, config)

        def configure_optimizers(self) -> torch.optim.Optimizer:
            return torch.optim.AdamW(self.parameters(), lr=config["Optimizer"]["lr"])

    logging.disable(logging.WARNING)
    precision = "bf16-mixed" if config["Global"]["use_amp"] else 32
    lightning.Trainer(max_epochs=-1, devices=1, precision=precision, barebones=True).fit(Module(), loader)


if __name__ == "__main__":
    {"limit": limit, "plain": plain, "lightning": lightning, "timm": timm}[sys.argv[1]](load_config(sys.argv[2]))

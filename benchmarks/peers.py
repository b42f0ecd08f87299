"""The loops that training speed is compared with: python -m benchmarks.peers PEER CONFIG"""

from __future__ import annotations

import os
import sys
from itertools import count

from ignite_cls.config.loading import load_config
from ignite_cls.support.processes import tune_process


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


def _tutorial_parts(config: dict) -> tuple:
    import torch
    from PIL import Image
    from torchvision import transforms

    from ignite_cls.data.sources.standard import cifar10
    from ignite_cls.models import build_model

    source = cifar10("train", config["Train"]["dataset"]["data_dir"])
    steps = [transforms.RandomCrop(32, padding=4), transforms.RandomHorizontalFlip(), transforms.ToTensor()]
    transform = transforms.Compose([*steps, transforms.Normalize((0.5,) * 3, (0.25,) * 3)])

    class Images(torch.utils.data.Dataset):
        def __len__(self) -> int:
            return len(source)

        def __getitem__(self, row: int) -> tuple:
            return transform(Image.fromarray(source.read(row))), source.classes.index(source.label(row))

    on_gpu = torch.cuda.is_available()
    workers = min(8, os.cpu_count() - 1) if on_gpu else 0  # on two cores, workers only take time from the model
    options = {"num_workers": workers, "pin_memory": on_gpu, "persistent_workers": workers > 0, "drop_last": True}
    loader = torch.utils.data.DataLoader(
        Images(), config["Train"]["loader"]["batch_size_per_card"], shuffle=True, **options
    )
    return build_model(config["Architecture"], 10), loader


def plain(config: dict) -> None:
    import torch

    model, loader = _tutorial_parts(config)
    device, step = "cuda" if torch.cuda.is_available() else "cpu", 0
    optimizer = torch.optim.AdamW(model.to(device).parameters())
    while True:
        for images, labels in loader:
            optimizer.zero_grad()
            loss = torch.nn.functional.cross_entropy(model(images.to(device)), labels.to(device))
            loss.backward()
            optimizer.step()
            loss.item()
            _report(step := step + 1, config)


def lightning(config: dict) -> None:
    import logging

    import lightning
    import torch

    model, loader = _tutorial_parts(config)

    class Module(lightning.LightningModule):
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def training_step(self, batch: tuple) -> torch.Tensor:
            return torch.nn.functional.cross_entropy(self.model(batch[0]), batch[1])

        def on_train_batch_end(self, *_: object) -> None:
            _report(self.global_step, config)

        def configure_optimizers(self) -> torch.optim.Optimizer:
            return torch.optim.AdamW(self.parameters())

    logging.disable(logging.WARNING)
    lightning.Trainer(max_epochs=-1, devices=1, barebones=True).fit(Module(), loader)


if __name__ == "__main__":
    {"limit": limit, "plain": plain, "lightning": lightning}[sys.argv[1]](load_config(sys.argv[2]))

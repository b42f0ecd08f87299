"""Look at one training batch, and try to learn it."""

from __future__ import annotations

import math
from itertools import repeat
from pathlib import Path
from typing import Any

import torch
from ignite.engine import Engine, Events
from PIL import Image, ImageDraw

from ..data.feeds import TrainingSamples
from ..engines import create_trainer
from ..errors import UserError
from ..experiment.build import Experiment
from ..handlers.loading.order import Request
from ..images.decoding import as_pil

_MOST_PICTURES, _MOST_SAMPLES_LEARNT, _MOST_STEPS = 32, 16, 400
_CAPTION_HEIGHT, _GAP = 16, 6


def _first_batch(experiment: Experiment, size: int) -> tuple[torch.Tensor, Any, list[str]]:
    feed = experiment.training
    assert isinstance(feed, TrainingSamples)
    request = next(feed.order.requests(0, 1))
    batch = feed.maker.for_training(Request(request.ids[:size], request.seeds[:size]))
    inputs, targets = feed.prepare(batch, experiment.runtime.device)
    return experiment.runtime.in_memory_format(inputs), targets, batch["labels"]


def save_batch_picture(experiment: Experiment, path: Path) -> None:
    """The first batch after augmentation and resizing, each image above its label."""
    inputs, _, labels = _first_batch(experiment, _MOST_PICTURES)
    pictures = experiment.pipelines.training.to_pictures(inputs)
    zoom = max(1, 96 // max(pictures.shape[1:3]))
    height, width = zoom * pictures.shape[1], zoom * pictures.shape[2]
    columns = max(1, min(len(pictures), 8, 1200 // width))
    cell_width, cell_height = width + _GAP, height + _CAPTION_HEIGHT + _GAP
    sheet = Image.new("RGB", (columns * cell_width, math.ceil(len(pictures) / columns) * cell_height), "white")
    for index, (picture, label) in enumerate(zip(pictures, labels, strict=True)):
        cell = Image.new("RGB", (width, height + _CAPTION_HEIGHT), "white")
        cell.paste(as_pil(picture).resize((width, height), Image.Resampling.NEAREST))
        ImageDraw.Draw(cell).text(
            (0, height + 1), experiment.task.scoring.truth(label)[:80], fill="black", font_size=12
        )
        sheet.paste(cell, (index % columns * cell_width, index // columns * cell_height))
    path.parent.mkdir(parents=True, exist_ok=True)
    sheet.save(path, "PNG")


def overfit_one_batch(experiment: Experiment) -> dict[str, Any]:
    """With AdamW at a usual rate: the question is whether labels, model and loss fit together, not the schedule."""
    task, model = experiment.task, experiment.model
    inputs, targets, labels = _first_batch(experiment, _MOST_SAMPLES_LEARNT)
    criterion = task.criterion(experiment.splits.training_samples)
    if isinstance(criterion, torch.nn.Module):
        criterion.to(experiment.runtime.device)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
    trainer = create_trainer(
        model, optimizer, criterion, lambda batch: batch, task.forward, experiment.runtime.device, 0
    )
    history: list[tuple[float, float]] = []

    @trainer.on(Events.ITERATION_COMPLETED)
    def stop_once_learnt(engine: Engine) -> None:
        assert isinstance(engine.state.output, dict)
        scores = task.score_batch(engine.state.output)
        if "acc" not in scores:
            raise UserError(f"--overfit goes by the accuracy of a batch, and {task.kind} has none. Leave it out.")
        history.append((float(engine.state.output["loss"]), scores["acc"]))
        if history[-1][1] > 0.999:
            engine.terminate()

    trainer.run(repeat((inputs, targets)), epoch_length=_MOST_STEPS)
    loss, accuracy = history[-1]
    result = {"samples": len(labels), "steps": len(history), "first_loss": history[0][0], "loss": loss, "acc": accuracy}
    if accuracy <= 0.999:
        task.findings.error(
            "cannot_overfit",
            f"One batch was not learnt in {len(history)} steps: acc {accuracy:.2f}, loss {loss:.3g}. Look at the batch "
            "picture for images that are blank or that do not show their label, then at the model and the loss.",
        )
    return result

"""The second arm in OneFlow. It runs in its own interpreter, and batches and results travel as NumPy files."""

from __future__ import annotations

import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from ignite.engine import Engine
from torch import Tensor

from ..config.schema import Config
from ..config.shorthand import handler_sections
from ..errors import UserError
from ..experiment.build import Experiment
from ..handlers.core.errors import TrainingError
from ..handlers.core.handler import stage_of
from ..handlers.core.plain_values import plain
from ..handlers.metrics_file import MetricsFile
from ..handlers.tensorboard_log import TensorBoard
from ..training.handler_classes import ResumeRules, handler_class
from .arm import Arm, Tensors

_WORKER = Path(__file__).with_name("oneflow_worker.py")


class OneFlowArm:
    def __init__(self, python: Path, experiment: Experiment, folder: Path) -> None:
        self._python, self._experiment, self._folder = python, experiment, folder
        config = experiment.config
        _require_plain_training(config)
        self._job = {
            "model": config["Architecture"]["name"].partition(":")[2],
            "num_classes": experiment.task.num_outputs,
            "sgd": {
                key: config["Optimizer"][key]
                for key in ("momentum", "weight_decay", "nesterov")
                if key in config["Optimizer"]
            },
        }
        found = self._run("--probe")
        if found.returncode:
            cause = (found.stderr.strip().splitlines() or ["it failed"])[-1]
            raise UserError(
                f"{python} cannot import oneflow and flowvision ({cause}). 'make oneflow-env' builds one that can."
            )
        self._scratch = tempfile.TemporaryDirectory(prefix="ignite_cls-")
        self._batch_count = 0

    def _run(self, argument: str) -> subprocess.CompletedProcess[str]:
        try:
            return subprocess.run([self._python, "-I", _WORKER, argument], capture_output=True, text=True, check=False)
        except OSError as error:
            raise UserError(
                f"--python {self._python} cannot be run: {error.strerror}. Give the path of a Python."
            ) from None

    def keep_batch(self, images: Tensor, targets: Tensor) -> None:
        self._batch_count += 1
        np.savez(Path(self._scratch.name, f"train_{self._batch_count}"), images=_dense(images), targets=_dense(targets))

    def train(self, first: Arm, start: Tensors) -> Arm:
        with self._scratch as name:
            scratch, targets = Path(name), self._write_evaluation(Path(name))
            weights: Any = {key: _dense(tensor) for key, tensor in start.items()}
            np.savez(scratch / "start", **weights)
            (scratch / "job.json").write_text(
                json.dumps(self._job | {"rates": first.rates, "evaluation_batches": len(targets)})
            )
            finished = self._run(name)
            if finished.returncode:
                raise TrainingError(f"The OneFlow arm failed:\n{finished.stderr[-2000:]}")
            with np.load(scratch / "result.npz") as file:
                result = {key: torch.from_numpy(file[key]) for key in file.files}
        arm = Arm(
            "OneFlow",
            result["losses"].tolist(),
            first.rates,
            result["seconds"].tolist(),
            first.batch_size,
            first.batches,
        )
        output = next(reversed(first.outputs))
        arm.outputs = {output: result["output"][: len(first.outputs[output])]}
        arm.gradients, arm.weights = (
            {key.removeprefix(kind): value for key, value in result.items() if key.startswith(kind)}
            for kind in ("gradient/", "weight/")
        )
        self._write_logs(arm, result.get("logits"), targets)
        return arm

    def _write_evaluation(self, scratch: Path) -> list[Tensor]:
        feed, targets = next(iter(self._experiment.evaluation.values()), None), list[Tensor]()
        for batch in feed.batches({}) if feed else ():
            assert feed is not None
            images, classes = feed.prepare(batch, torch.device("cpu"))
            np.save(scratch / f"eval_{len(targets)}", _dense(images))
            targets.append(classes)
        return targets

    def _write_logs(self, arm: Arm, logits: Tensor | None, targets: list[Tensor]) -> None:
        """Replay the arm's losses through our loggers, and score its logits with our metrics."""
        replay = Engine(lambda engine, loss: loss)
        if logits is not None:
            metric = self._experiment.task.metric(is_validation=True)
            metric.update((logits, torch.cat(targets)))
            replay.state.metrics = plain(metric.compute())
        for writer in (MetricsFile(self._folder, every=1, window=1), TensorBoard(self._folder, every=1, window=1)):
            writer.attach(replay)
        replay.run(arm.losses)


def _dense(tensor: Tensor) -> np.ndarray:
    return tensor.detach().cpu().contiguous().numpy()


def _require_plain_training(config: Config) -> None:
    settings, optimizer = config.settings, config["Optimizer"]
    model = str(config["Architecture"].get("name"))
    needs = {
        "Architecture.name=torchvision:resnet18 (or another of torchvision's)": model.startswith("torchvision:"),
        "Optimizer.name=SGD": optimizer["name"] == "SGD",
        "Optimizer.filter_bias_and_bn=false": not optimizer.get("filter_bias_and_bn"),
        "Loss.name=CrossEntropyLoss": config["Loss"]["name"] == "CrossEntropyLoss",
        "Loss.label_smoothing=0": not config["Loss"].get("label_smoothing"),
        "Loss.class_weights=null": not config["Loss"].get("class_weights"),
        "LRScheduler.cycle_momentum=false": config["LRScheduler"]["name"] != "OneCycleLR"
        or config["LRScheduler"].get("cycle_momentum") is False,
        "Global.use_amp=false": not settings.use_amp,
        "Global.grad_clip_val=0": not settings.grad_clip_val,
        "Global.accumulation_steps=1": settings.accumulation_steps == 1,
        **{f"Handlers.{key}=null": False for key in _handlers_that_train(config)},
    }
    if unmet := [override for override, is_met in needs.items() if not is_met]:
        raise UserError(f"The OneFlow arm trains with plain SGD and cross-entropy. Add: -o {' '.join(unmet)}")


def _handlers_that_train(config: Config) -> list[str]:
    """The listed ones that change batches, losses or gradients."""
    sections = handler_sections(config, has_evaluation=False)
    early = [key for key, section in sections.items() if stage_of(handler_class(section)) in ("prepare", "clip")]
    return [key for key in early if key in config["Handlers"] and not ResumeRules.of(sections[key]).is_detachable]

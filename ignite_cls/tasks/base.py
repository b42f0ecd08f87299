"""All that the builder, the engines and the commands ask of a task."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from ignite.metrics import Metric
from torch import Tensor, nn

from ..config.components import construct, find, is_import_path
from ..config.section import Section
from ..data.pipeline import Pipeline
from ..data.samples import Samples
from ..data.screening import Judge
from ..data.transforms.catalogue import Operation
from ..handlers.metrics.exact_metric import ExactMetric
from ..support.findings import Findings

Criterion = Callable[[Any, Any], Any]
METRIC_KEYS = ("name", "main_indicator", "mode", "every_batches")


@dataclass(frozen=True)
class Prediction:
    prediction: str | None
    """The class name or the text; None if the image could not be read."""
    confidence: float | None
    path: str | None = None
    top_k: tuple[tuple[str, float], ...] = ()
    characters: tuple[tuple[str, float], ...] = ()
    error: str | None = None


@dataclass(frozen=True)
class Plan:
    """The complete operations of the two pipelines."""

    training: list[Operation]
    evaluation: list[Operation]


class Task(ABC):
    kind: ClassVar[str]
    leading_rows: ClassVar[int] = 0
    """Output rows before the first label's."""
    is_stratified: ClassVar[bool] = False
    indicators: tuple[str, ...]
    """The scores that may select the best model."""
    labels: list[str]

    def __init__(self, config: Section, findings: Findings) -> None:
        self.config, self.findings = config, findings

    @property
    @abstractmethod
    def num_outputs(self) -> int: ...

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """What a model file must hold for ``task_for`` to restore the labels."""

    def offer_to_sources(self) -> dict[str, Any]:
        return {}

    def learn_labels(self, samples: Samples) -> None:  # noqa: B027
        """Take the labels from the data, if no file has named them."""

    @abstractmethod
    def read_labels(self, path: str, checkpoint: Mapping[str, Any]) -> list[str]:
        """The labels of foreign weights, from the file that ``Global.pretrained_dict_path`` names."""

    @abstractmethod
    def plan(self, model: nn.Module, samples: Samples | None, for_testing_only: bool) -> Plan: ...

    @abstractmethod
    def judge(self, model: nn.Module | None, pipeline: Pipeline, is_training: bool) -> Judge:
        """Tells which samples are unusable. One judge sees one split."""

    @abstractmethod
    def review(self, name: str, judge: Judge, is_training: bool) -> None:
        """Report on the split as a whole, once the judge has seen it."""

    def review_fine_tuning(self, old_labels: Sequence[str], judge: Judge) -> None:  # noqa: B027
        """Warn of what the new training data would make the model forget."""

    def class_of_each(self, samples: Samples) -> np.ndarray:
        raise self.config["Train"].error("BalancedSampler needs classes, and a recogniser has none.", "sampler")

    @abstractmethod
    def encoder(self) -> Callable[[Sequence[str]], Any]:
        """Turns a batch's labels into its targets. It is sent to the loader's workers."""

    def forward(self, model: nn.Module, inputs: Tensor, targets: Any) -> Any:
        return model(inputs)

    @abstractmethod
    def criterion(self, samples: Samples | None) -> Criterion: ...

    @abstractmethod
    def infer(self, model: nn.Module, inputs: Tensor, targets: Any) -> Any:
        """The outputs that the metric takes."""

    @abstractmethod
    def metric(self, is_validation: bool) -> ExactMetric:
        """Takes ``(outputs, targets, labels)``. Only on validation data may it choose anything, such as a threshold."""

    def adopt(self, scores: Mapping[str, Any] | None) -> None:  # noqa: B027
        """Decide from now on as the evaluation with these scores did."""

    @abstractmethod
    def score_batch(self, output: Mapping[str, Any]) -> dict[str, float]:
        """Scores of one training step's output."""

    @abstractmethod
    def predictions(self, outputs: Any, top_k: int = 0) -> list[Prediction]:
        """From what ``infer`` gave."""

    @abstractmethod
    def truth(self, label: str) -> str:
        """The string that a right prediction equals."""

    def own_metric(self) -> tuple[str, Metric] | None:
        """The Ignite metric that ``Metric.name`` imports, with the name under which it reports."""
        section = self.config["Metric"]
        if not is_import_path(str(section.get("name") or "")):
            return None
        factory = find(section, {}, "metric")
        return factory.__name__, construct(factory, section, ignored=METRIC_KEYS)

    def _metric_options(self, schema: type, names: Sequence[str]) -> Any:
        section = self.config["Metric"]
        if is_import_path(str(section.get("name") or "")):
            return schema()
        if section.get("name"):
            find(section, dict.fromkeys(names), "metric")
        return construct(schema, section, ignored=METRIC_KEYS)

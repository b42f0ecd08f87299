"""All that the builder, the engines and the commands ask of a task."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Protocol

import numpy as np
from ignite.metrics import Metric
from torch import Tensor, nn

from ..config.components import construct, find, is_import_path
from ..config.schema import LABEL_KEYS, Config
from ..config.section import Section, to_plain
from ..data.images import Stored
from ..data.pipeline import Pipeline
from ..data.readers.tags import TagReader
from ..data.samples import Samples
from ..data.screening import LabelCheck
from ..errors import UserError
from ..handlers.metrics.exact_metric import ExactMetric
from ..models.factory import new_model
from ..models.features import head_input
from ..models.networks import Network, build_network
from ..models.onnx_file import OnnxModel
from ..runtime.device import true_float32
from ..support.findings import Findings
from .calibration import Calibration
from .ensemble import Ensemble
from .planning import Plan
from .results import Analysis, Prediction, SampleResult
from .whole_image_plan import plan_whole_images

Criterion = Callable[[Any, Any], Any]
METRIC_KEYS = ("name", "main_indicator", "mode", "every_batches")


@dataclass(frozen=True)
class ExportPlan:
    """An exported model's output, and the axes besides the batch whose size is free, by their names."""

    output: str = "logits"
    free_input_axes: Mapping[int, str] = field(default_factory=dict)
    free_output_axes: Mapping[int, str] = field(default_factory=dict)
    other_widths: Sequence[int] = ()
    """Input widths to verify, besides the usual one."""


class ExportTarget(Protocol):
    """Another program, which feeds a model in its own way."""

    def wrap(self, exported: Any) -> Any:
        """The ONNX model that this program loads, given the plain one."""

    def verify(self, file: Path, images: Sequence[Stored]) -> float:
        """Feed the file as the program does. Gives the largest gap to torch's outputs; raises if it is too large."""


class Task(ABC):
    """What a label means, and so how a model is built, trained, scored and used.

    The defaults suit a task that gives one vector for a whole image, so a new one needs only the abstract methods.

    Args:
        stored: What ``describe`` gave when a model file was written. It outranks the files that the config names.
    """

    kind: ClassVar[str]
    main_indicator: ClassVar[str] = "acc"
    """The score that selects the best model, unless the config names another."""
    leading_rows: ClassVar[int] = 0
    """Output rows before the first label's."""
    is_stratified: ClassVar[bool] = False
    """Whether a held-out share keeps the proportions of the labels."""
    unused_settings: ClassVar[tuple[str, ...]] = ("class_list_path", *LABEL_KEYS, "right_to_left", "tag_separator")
    """The keys of ``Global`` that only other tasks read."""
    evaluation_sections: ClassVar[tuple[str, ...]] = ("Metric",)
    """The component sections that still matter when a model file is scored."""
    prediction_fields: ClassVar[tuple[str, ...]] = ()
    """The attributes of its predictions that get columns of their own in a table."""
    ensemble: ClassVar[type[Ensemble]] = Ensemble
    tag_reader: TagReader | None = None
    """Parts a label into its tags, if an image may have several."""
    score_names: tuple[str, ...]
    """The scores that may select the best model."""

    def __init__(self, config: Config, findings: Findings, stored: Mapping[str, Any] | None = None) -> None:
        self.config, self.findings = config, findings
        self.labels: list[str] = list(stored["labels"]) if stored else []
        self.network: Network | None = None
        """Set where the weights describe the model, in place of ``Architecture``."""
        self.class_counts: dict[str, dict[str, int]] = {}
        """By split, once it has been checked. Empty for a task without classes."""
        self.calibration = Calibration()

    # The config

    @classmethod
    def fill_defaults(cls, draft: Section) -> None:
        """Add to a config what this task takes for granted."""
        draft["Metric"].setdefault("main_indicator", cls.main_indicator)
        if str(draft["Architecture"].get("name")).startswith("hf:"):
            draft["Architecture"].setdefault("pretrained", True)

    def stored_config(self) -> dict[str, Any]:
        """The config as a run's files hold it."""
        return to_plain(self.config)

    # Labels

    @property
    @abstractmethod
    def num_outputs(self) -> int: ...

    @property
    def outputs_per_column(self) -> float:
        """About how many numbers the model gives for each column of an image, if its output grows with the width."""
        return 0

    def describe(self) -> dict[str, Any]:
        """What a model file must hold to restore the labels."""
        return {"kind": self.kind, "labels": self.labels}

    @classmethod
    def describe_classes(cls, names: Sequence[str]) -> dict[str, Any]:
        """The same, for a Python caller who names the classes of batches of their own."""
        raise UserError(
            f"train_data, eval_data and classes are for classifiers. For {cls.kind}, name a dataset by import path."
        )

    def learn_labels(self, samples: Samples) -> None:  # noqa: B027
        """Take the labels from the data, if no file has named them."""

    def read_labels(self, path: str, checkpoint: Mapping[str, Any]) -> list[str]:
        """The labels of foreign weights, from the file that ``Global.pretrained_dict_path`` names."""
        raise self.config.settings.error(f"{self.kind} has no list of labels. Remove it.", "pretrained_dict_path")

    # Data

    def source_options(self) -> dict[str, Any]:
        """What a dataset can ask for by naming a parameter."""
        return {}

    def plan(self, model: nn.Module, samples: Samples | None, for_testing_only: bool) -> Plan:
        """The transforms, with all that the config leaves open filled in."""
        return plan_whole_images(self.config, model, samples, for_testing_only, self.findings)

    def label_check(self, model: nn.Module, pipeline: Pipeline) -> LabelCheck:
        """A new one for each split."""
        return self.class_check()

    def training_label_check(self, model: nn.Module, pipeline: Pipeline) -> LabelCheck:
        return self.label_check(model, pipeline)

    def class_check(self) -> LabelCheck:
        """The same, as far as it needs no model."""
        return LabelCheck()

    def review_training_data(self, samples: Samples, training: Pipeline, evaluation: Pipeline) -> None:  # noqa: B027
        """Warn of labels that seem misread, and of transforms that would destroy what is to be learnt."""

    def class_of_each(self, samples: Samples) -> np.ndarray | None:
        """Each sample's index into ``labels``, or None if samples have no class."""
        return None

    @abstractmethod
    def label_encoder(self) -> Callable[[Sequence[str]], Any]:
        """Turns a batch's labels into its targets. It must pickle, as it is sent to the loader's workers."""

    def evaluation_encoder(self) -> Callable[[Sequence[str]], Any]:
        return self.label_encoder()

    # Training

    def adopt(self, checkpoint: Mapping[str, Any]) -> None:
        """Take from the first weights, or from the run that is resumed, what the config leaves to them."""
        network = checkpoint.get("network") or {}
        named = (checkpoint.get("config") or {}).get("Architecture") or {}
        ours = to_plain(self.config["Architecture"].without("pretrained", "input_size"))
        if network.get("kind") in ("transformers", "timm") and all(
            named.get(key) == value for key, value in ours.items()
        ):
            self.network = network  # which spares fetching its config

    def follow_config(self) -> None:  # noqa: B027
        """For a config that names a trained model: let its settings for prediction outrank the stored ones."""

    def resume_as(self, stored: Mapping[str, Any]) -> None:  # noqa: B027
        """Keep to the rules that a run began with, given what ``describe`` gave then."""

    def build_model(self, num_outputs: int) -> nn.Module:
        """With fresh weights."""
        if self.network:
            return build_network(self.network, self.config["Architecture"], num_outputs)
        return new_model(self.config["Architecture"], num_outputs)

    def forward(self, model: nn.Module, inputs: Tensor, targets: Any) -> Any:
        return model(inputs)

    @abstractmethod
    def criterion(self, samples: Samples | None) -> Criterion:
        """The loss, of what ``forward`` gives and the targets."""

    def score_batch(self, output: Mapping[str, Any]) -> dict[str, float]:
        """Scores of one training step's output."""
        return {}

    # Evaluation

    def infer(self, model: nn.Module, inputs: Tensor, targets: Any) -> Any:
        """The outputs that the metric takes. The model may be an exported one, and the targets None."""
        return model(inputs)

    def calibrated_outputs(self, model: nn.Module, inputs: Tensor, targets: Any) -> Any:
        """What ``infer`` gives, at the model's temperature. An exported model has that built in."""
        with true_float32():
            outputs, temperature = self.infer(model, inputs, targets), self.calibration.temperature
        return outputs if temperature == 1 or isinstance(model, OnnxModel) else self.tempered(outputs, temperature)

    @abstractmethod
    def metric(self, is_validation: bool) -> ExactMetric:
        """Takes ``(outputs, targets, labels)``, and gives the scores with ``num_samples``.

        Only on validation data may it choose anything, such as a threshold.
        """

    def are_right(self, outputs: Any, labels: Sequence[str]) -> list[bool] | None:
        """For each sample of a batch, or None where that waits on a choice that the whole set makes."""
        return None

    def use_thresholds(self, scores: Mapping[str, Any] | None) -> None:  # noqa: B027
        """Decide from now on as the evaluation with these scores did."""

    def check_thresholds(self, trained_with: Mapping[str, Any], scores: Mapping[str, Any]) -> None:  # noqa: B027
        """Raise if the config asks for other decisions than those stored with weights of this config and scores."""

    def own_metric(self) -> tuple[str, Metric] | None:
        """The Ignite metric that ``Metric.name`` imports, with the name under which it reports."""
        section = self.config["Metric"]
        if not is_import_path(str(section.get("name") or "")):
            return None
        factory = find(section, {}, "metric")
        return factory.__name__, construct(factory, section, ignored=METRIC_KEYS)

    def metric_options(self, schema: type, names: Sequence[str]) -> Any:
        """The task's own keys of ``Metric``, whose ``name`` may be one of ``names``."""
        section = self.config["Metric"]
        if is_import_path(str(section.get("name") or "")):
            return schema()
        if section.get("name"):
            find(section, dict.fromkeys(names), "metric")
        return construct(schema, section, ignored=METRIC_KEYS)

    # Calibration

    def tempered(self, outputs: Any, temperature: float) -> Any:
        """Of what the model itself gave, or ``infer``."""
        return outputs / temperature

    def outcomes(self, outputs: Any, labels: Sequence[str]) -> list[tuple[float | None, bool]]:
        """Each sample's confidence, and whether its answer is right."""
        pairs = zip(self.predictions(outputs), labels, strict=True)
        return [(answer.confidence, answer.text == self.truth(label)) for answer, label in pairs]

    def miscalibration(self, outputs: Any, targets: Any, labels: Sequence[str]) -> float:
        """What the temperature minimises: here the log loss of the confidence, as the chance of being right."""
        chances = ((c or 0) if is_right else 1 - (c or 0) for c, is_right in self.outcomes(outputs, labels))
        return -math.fsum(math.log(max(chance, 1e-9)) for chance in chances)

    def prepare_thresholds(self, positive_class: str | None, target_fpr: float | None) -> dict[str, Any]:
        """Get ready for new thresholds, or raise if there can be none. Gives the keys of ``Metric`` that change."""
        raise UserError(f"A model for {self.kind} has no thresholds. To let it abstain, pass --target-accuracy.")

    def label_thresholds(self) -> dict[str, float]:
        """In log-odds, for each label that has one."""
        return {}

    def set_label_thresholds(self, thresholds: Mapping[str, float]) -> None:  # noqa: B027
        """For the same labels."""

    def detections(self, outputs: Any, targets: Any) -> tuple[np.ndarray, np.ndarray]:
        """Both [N, labels with a threshold]: the log-odds, and whether the sample has the label."""
        raise NotImplementedError

    # Using a trained model

    @abstractmethod
    def predictions(self, outputs: Any) -> list[Prediction]:
        """From what ``infer`` gave."""

    def truth(self, label: str) -> str:
        """The string that a right prediction equals."""
        return label

    def score_results(self, samples: Sequence[SampleResult]) -> dict[str, Any]:
        """Those scores that follow from the answers alone."""
        return {"acc": sum(sample.is_correct for sample in samples) / len(samples), "num_samples": len(samples)}

    def details(self, outputs: Any, targets: Any) -> list[dict[str, Any]]:
        """Each sample's loss and probabilities, by the headings of a table."""
        return [{} for _ in self.predictions(outputs)]

    def analyse(self, samples: Sequence[SampleResult]) -> Analysis:
        return Analysis(samples)

    def embed(self, model: nn.Module, inputs: Tensor) -> Tensor:
        """[N, D]: a vector for each image."""
        return head_input(model, inputs)

    def plan_export(self, model: nn.Module, pipeline: Pipeline) -> ExportPlan:
        """``model`` is a copy, from which what only training needs may be dropped."""
        return ExportPlan()

    def export_target(self, name: str, model: nn.Module, pipeline: Pipeline) -> ExportTarget:
        raise UserError(f"--for {name} takes a text recogniser, and this model is for {self.kind}. Leave it out.")

    def exported_output(self, outputs: Any) -> Tensor:
        """Of what ``infer`` gave, the tensor that an exported model has too."""
        return outputs

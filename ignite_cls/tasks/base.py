"""What training needs of a task."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

from torch import Tensor, nn

from ..config.schema import LABEL_KEYS, Config
from ..config.section import Section, to_plain
from ..data.pipeline import Pipeline
from ..data.samples import Samples
from ..data.screening import LabelCheck
from ..formats.description import Calibration
from ..formats.labels import TagReader
from ..handlers.metrics.exact_metric import ExactMetric
from ..inference.ensemble import Ensemble
from ..inference.postprocessing import Postprocessor
from ..inference.results import Prediction
from ..models.factory import new_model
from ..models.networks import Network, reusable_network
from ..support.findings import Findings
from .export_plan import ExportPlan
from .planning import Plan
from .results import Analysis, SampleResult
from .scoring import Scoring
from .whole_image_plan import plan_whole_images

Criterion = Callable[[Any, Any], Any]


class Task(ABC):
    """What a label means: its targets, its loss and its metric.

    The defaults suit one vector for a whole image, so a new task needs the abstract methods and ``predictions``.

    Args:
        stored: What ``describe`` gave when a model file was written. It outranks the files that the config names.
    """

    kind: ClassVar[str]
    score_names: tuple[str, ...]  # those that may select the best model
    main_indicator: ClassVar[str] = "acc"  # the one that does by default
    leading_rows: ClassVar[int] = 0  # outputs before the first label's, such as CTC's blank
    is_stratified: ClassVar[bool] = False  # whether a held-out share keeps the proportions of the labels
    evaluates_with_targets: ClassVar[bool] = True
    feature_layer: ClassVar[str | None] = None  # the module whose output ``embed`` pools; None is the head's input
    unused_settings: ClassVar[tuple[str, ...]] = ("class_list_path", *LABEL_KEYS, "right_to_left", "tag_separator")
    evaluation_sections: ClassVar[tuple[str, ...]] = ("Metric",)  # those that still matter in scoring a model file
    ensemble: ClassVar[type[Ensemble]] = Ensemble
    tag_reader: TagReader | None = None  # parts a label into its tags, if an image may have several

    def __init__(self, config: Config, findings: Findings, stored: Mapping[str, Any] | None = None) -> None:
        self.config, self.findings = config, findings
        self.labels: list[str] = list(stored["labels"]) if stored else []
        self.pretrained_labels: list[str] | None = None
        self.network: Network | None = None  # set where the weights describe the model, in place of Architecture
        self.class_counts: dict[str, dict[str, int]] = {}  # by split, once it has been checked
        self.postprocessor: Postprocessor = _OwnPredictions(self)
        self.scoring, self.calibration = Scoring(), Calibration()

    @classmethod
    def fill_defaults(cls, draft: Section) -> None:
        """Add to a config what this task takes for granted."""
        draft["Metric"].setdefault("main_indicator", cls.main_indicator)
        if str(draft["Architecture"].get("name")).startswith("hf:"):
            draft["Architecture"].setdefault("pretrained", True)

    def stored_config(self) -> dict[str, Any]:
        """The config as a run's files hold it, once ``contract_paths`` has spelt its paths for their folder."""
        return to_plain(self.config, keeps_paths=True)

    def describe(self) -> dict[str, Any]:
        """What a model file must hold to restore the labels."""
        return {"kind": self.kind, "labels": self.labels}

    def inherit_from(self, checkpoint: Mapping[str, Any], is_resumed: bool = False) -> None:
        """Take from pretrained weights, or from the run that is resumed, what the config leaves to them."""
        self.network = reusable_network(checkpoint, self.config["Architecture"])
        self.pretrained_labels = checkpoint["task"]["labels"] if "task" in checkpoint else None

    def learn_labels(self, samples: Samples) -> None:  # noqa: B027
        """Take the labels from the data, if no file has named them."""

    def source_options(self) -> dict[str, Any]:
        """What a dataset can ask for by naming a parameter."""
        return {}

    def plan(self, model: nn.Module, samples: Samples | None, for_testing_only: bool) -> Plan:
        """The transforms, with all that the config leaves open filled in."""
        return plan_whole_images(self.config, model, samples, for_testing_only, self.findings)

    def label_check(self, model: nn.Module | None, pipeline: Pipeline | None) -> LabelCheck:
        """A new one for each split. An audit has no model or pipeline to give."""
        return LabelCheck()

    def review_training_data(self, samples: Samples, training: Pipeline, evaluation: Pipeline) -> None:  # noqa: B027
        """Report labels that seem misread, and transforms that would destroy what is to be learnt."""

    @abstractmethod
    def label_encoder(self) -> Callable[[Sequence[str]], Any]:
        """Turns a batch's labels into its targets. It must pickle, as it is sent to the loader's workers."""

    @property
    @abstractmethod
    def num_outputs(self) -> int: ...

    def build_model(self, num_outputs: int) -> nn.Module:
        """With fresh weights."""
        return new_model(self.config["Architecture"], num_outputs, self.network)

    def forward(self, model: nn.Module, inputs: Tensor, targets: Any) -> Any:
        return model(inputs)

    @abstractmethod
    def criterion(self, samples: Samples | None) -> Criterion:
        """The loss, of what ``forward`` gives and the targets."""

    def score_batch(self, output: Mapping[str, Any]) -> dict[str, float]:
        """Scores of one training step's output."""
        return {}

    def infer(self, model: nn.Module, inputs: Tensor, targets: Any) -> Any:
        """The outputs that the metric takes. The model may be an exported one, and the targets None."""
        return model(inputs)

    @abstractmethod
    def metric(self, is_validation: bool) -> ExactMetric:
        """Takes ``(outputs, targets, labels)``, and gives ``num_samples`` too. Only in validation may it choose."""

    def predictions(self, outputs: Any) -> list[Prediction]:
        """From what ``infer`` gave. Override it, or set a ``postprocessor`` that needs no torch."""
        return self.postprocessor.predictions(outputs)

    def analyse(self, samples: Sequence[SampleResult]) -> Analysis:
        """What a report shows of the errors."""
        return Analysis(samples)

    def plan_export(self, model: nn.Module, pipeline: Pipeline) -> ExportPlan:
        """``model`` is a copy, from which what only training needs may be dropped."""
        return ExportPlan()


class _OwnPredictions(Postprocessor):
    def __init__(self, task: Task) -> None:
        super().__init__(task.labels)
        self._task = task

    def predictions(self, outputs: Any) -> list[Prediction]:
        if type(self._task).predictions is Task.predictions:
            raise NotImplementedError(f"{type(self._task).__name__} needs a method predictions(outputs)")
        return self._task.predictions(outputs)

"""The classification task."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from torch import Tensor, nn

from ...config.components import construct, find
from ...config.schema import LABEL_KEYS, Config
from ...data.label_signs import report_misreading
from ...data.pipeline import Pipeline
from ...data.samples import Samples
from ...data.screening import LabelCheck
from ...errors import listed, suggest
from ...formats.labels import class_name
from ...inference.postprocessing import ClassPostprocessor
from ...support.findings import Findings
from ..base import Criterion
from ..classes import class_of_each
from ..metric_section import metric_options
from ..results import Analysis, SampleResult
from ..targets import CLASS_KEYS
from .labels import ClassIndex, ClassTally
from .loss import CrossEntropyLoss, WithAuxiliaryHeads, main_logits
from .scores import DETECTION_SCORES, SCORES, ClassificationScores, ScoreOptions
from .scoring import ClassScoring
from .whole_image import WholeImageTask

_MOST_INDEXED_CLASSES = 100_000


class Classification(WholeImageTask):
    kind = "classification"
    default_loss = "CrossEntropyLoss"
    unused_settings = (*LABEL_KEYS, "right_to_left", "tag_separator")
    postprocessor: ClassPostprocessor
    scoring: ClassScoring

    def __init__(self, config: Config, findings: Findings, stored: Mapping[str, Any] | None = None) -> None:
        super().__init__(config, findings)
        self._options: ScoreOptions = metric_options(config["Metric"], ScoreOptions, ["ClsMetric"])
        self.score_names = SCORES + (DETECTION_SCORES if self._options.has_detector else ())
        self._take_named_labels(stored)

    def set_labels(self, names: Sequence[str], first_index: int = 0) -> None:
        super().set_labels(names, first_index)
        self._index = ClassIndex(names, first_index, self._codes)
        self.postprocessor = ClassPostprocessor(names, self._options.positive_class, self._options.negative_class)
        self.scoring = ClassScoring(self.postprocessor, self._options, self._index, self.config["Metric"])
        for key in CLASS_KEYS if names else ():
            if (name := getattr(self._options, key)) is not None and name not in names:
                raise self.config["Metric"].error(f"there is no class '{name}'. {suggest(name, names)}", key)

    def learn_labels(self, samples: Samples) -> None:
        if self.labels:
            return
        sources = [part.source for part in samples.parts]
        if all(source.classes for source in sources):
            names = list(dict.fromkeys(name for source in sources for name in source.classes or ()))
        else:
            names = sorted({class_name(label) for label in set(samples.labels())} - {""})
        count = self.config["Architecture"].get("num_classes")
        if names and all(name.isascii() and name.isdigit() and str(int(name)) == name for name in names):
            names.sort(key=int)
            are_indices = all(source.numbers_are_indices for source in sources) and (names[0] == "0" or count)
            if are_indices and int(names[-1]) < _MOST_INDEXED_CLASSES:
                names = [str(index) for index in range(max(int(names[-1]) + 1, count or 0))]
        titles = listed(source.title for source in sources)
        if len(names) < 2:
            found = f"only the class '{names[0]}'" if names else "no labelled images"
            raise (self.config.train if self.config.train.dataset else self.config.eval).error(
                f"{titles} holds {found}, and a classifier needs two classes. "
                "A folder needs one subfolder of images for each class.",
                "dataset",
            )
        self._check_class_count(names, titles)
        self.set_labels(names)

    def label_check(self, model: nn.Module | None, pipeline: Pipeline | None) -> LabelCheck:
        return ClassTally(self, self._index)

    def review_training_data(self, samples: Samples, training: Pipeline, evaluation: Pipeline) -> None:
        report_misreading(samples, "classes", self.findings, self.config.settings.trust_labels)
        super().review_training_data(samples, training, evaluation)

    def label_encoder(self) -> Callable[[Sequence[str]], Tensor]:
        return self._index

    def criterion(self, samples: Samples | None) -> Criterion:
        def count_classes() -> np.ndarray:
            if samples is None:
                raise ValueError("balancing needs a dataset to count. With your own batches, list the weights")
            return np.bincount(class_of_each(self, samples), minlength=self.num_outputs)

        section = self.config["Loss"]
        provided = {"classes": self.labels, "count_classes": count_classes, "num_classes": self.num_outputs}
        return WithAuxiliaryHeads(
            construct(find(section, {"CrossEntropyLoss": CrossEntropyLoss}, "loss"), section, provided)
        )

    def metric(self, is_validation: bool) -> ClassificationScores:
        return ClassificationScores(self.labels, self.scoring.options, self.postprocessor.threshold, is_validation)

    def score_batch(self, output: Mapping[str, Any]) -> dict[str, float]:
        targets = output["y"].argmax(dim=1) if output["y"].ndim == 2 else output["y"]  # mixed: the larger share
        return {"acc": float((main_logits(output["y_pred"]).argmax(dim=1) == targets).float().mean())}

    def analyse(self, samples: Sequence[SampleResult]) -> Analysis:
        from .analysis import ClassAnalysis  # matplotlib and scikit-learn are slow to import

        return ClassAnalysis(samples, self.labels, self._options.positive_class)

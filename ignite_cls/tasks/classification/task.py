"""The classification task."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from scipy.special import expit, log_softmax
from torch import Tensor

from ...config.components import construct, find
from ...config.schema import LABEL_KEYS, Config
from ...data.label_signs import warn_of_misreading
from ...data.pipeline import Pipeline
from ...data.readers.class_list import class_name
from ...data.samples import Samples
from ...data.screening import LabelCheck
from ...errors import UserError, listed, suggest
from ...handlers.metrics.detection_scores import positive_log_odds
from ...handlers.metrics.exact_metric import logits_and_targets
from ...support.findings import Findings
from ..base import Criterion
from ..results import Analysis, Prediction, SampleResult, Thresholded
from .ensemble import AveragingEnsemble
from .labels import ClassIndex, ClassTally
from .loss import CrossEntropyLoss, WithAuxiliaryHeads, main_logits
from .scores import DETECTION_SCORES, SCORES, ClassificationScores, ScoreOptions, decide
from .whole_image import WholeImageTask

_MOST_INDEXED_CLASSES = 100_000


class Classification(WholeImageTask):
    kind = "classification"
    default_loss = "CrossEntropyLoss"
    unused_settings = (*LABEL_KEYS, "right_to_left", "tag_separator")
    ensemble = AveragingEnsemble

    def __init__(self, config: Config, findings: Findings, stored: Mapping[str, Any] | None = None) -> None:
        super().__init__(config, findings)
        self.options: ScoreOptions = self.metric_options(ScoreOptions, ["ClsMetric"])
        self.score_names = SCORES + (DETECTION_SCORES if self.options.positive_class is not None else ())
        self.threshold: float | None = None
        self._take_named_labels(stored)

    def set_labels(self, names: Sequence[str], first_index: int = 0) -> None:
        super().set_labels(names, first_index)
        self._index = ClassIndex(names, first_index)
        positive, section = self.options.positive_class, self.config["Metric"]
        if positive is not None and positive not in names:
            raise section.error(f"there is no class '{positive}'. {suggest(positive, names)}", "positive_class")
        if positive is not None and len(names) != 2:
            raise section.error(f"this needs two classes, and there are {len(names)}. Remove it.", "positive_class")

    @property
    def positive(self) -> int | None:
        return None if self.options.positive_class is None else self.labels.index(self.options.positive_class)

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

    def class_check(self) -> LabelCheck:
        return ClassTally(self, self._index)

    def review_training_data(self, samples: Samples, training: Pipeline, evaluation: Pipeline) -> None:
        warn_of_misreading(samples, "classes", self.findings)
        super().review_training_data(samples, training, evaluation)

    def class_of_each(self, samples: Samples) -> np.ndarray:
        return np.fromiter(map(self._index.get, samples.labels()), np.int32, len(samples))

    def label_encoder(self) -> Callable[[Sequence[str]], Tensor]:
        return self._index

    def criterion(self, samples: Samples | None) -> Criterion:
        def count_classes() -> np.ndarray:
            if samples is None:
                raise ValueError("balanced weights need a dataset to count. With your own batches, list the weights")
            return np.bincount(self.class_of_each(samples), minlength=self.num_outputs)

        section = self.config["Loss"]
        provided = {"classes": self.labels, "count_classes": count_classes, "num_classes": self.num_outputs}
        return WithAuxiliaryHeads(
            construct(find(section, {"CrossEntropyLoss": CrossEntropyLoss}, "loss"), section, provided)
        )

    def metric(self, is_validation: bool) -> ClassificationScores:
        return ClassificationScores(self.labels, self.options, self.threshold, chooses_threshold=is_validation)

    def are_right(self, outputs: Tensor, labels: Sequence[str]) -> list[bool] | None:
        if self.positive is not None:
            return None
        return (outputs.argmax(dim=1).cpu() == self._index(labels)).tolist()

    def use_thresholds(self, scores: Mapping[str, Any] | None) -> None:
        self.threshold = (scores or {}).get("threshold_log_odds")

    def check_thresholds(self, trained_with: Mapping[str, Any], scores: Mapping[str, Any]) -> None:
        section, before = self.config["Metric"], trained_with.get("Metric") or {}
        if scores.get("threshold_log_odds") is None:
            if self.options.target_fpr not in (None, before.get("target_fpr")):
                raise section.error(
                    "these weights have no threshold. Give them one with ignite-cls calibrate.", "target_fpr"
                )
        elif self.options.positive_class is not None:
            for key in ("positive_class", "target_fpr"):
                if str(section.get(key)) != str(before.get(key)):
                    raise section.error(
                        f"the model's threshold was chosen with {key}: {before.get(key)}. "
                        "Keep that, or choose another with ignite-cls calibrate.",
                        key,
                    )

    def prepare_thresholds(self, positive_class: str | None, target_fpr: float | None) -> dict[str, Any]:
        if len(self.labels) != 2:
            raise UserError(
                f"A threshold needs two classes, and this model has {len(self.labels)}. "
                "To let it abstain, pass --target-accuracy."
            )
        positive = positive_class or self.options.positive_class
        if positive not in self.labels:
            raise UserError(f"Name the class that is to be detected with --positive-class: {listed(self.labels)}.")
        self.options, self.threshold = replace(self.options, positive_class=positive, target_fpr=target_fpr), 0.0
        return {"positive_class": positive, "target_fpr": target_fpr}

    def label_thresholds(self) -> dict[str, float]:
        return {} if self.positive is None or self.threshold is None else {self.labels[self.positive]: self.threshold}

    def set_label_thresholds(self, thresholds: Mapping[str, float]) -> None:
        self.threshold = next(iter(thresholds.values()), None)

    def detections(self, outputs: Tensor, targets: Tensor) -> tuple[np.ndarray, np.ndarray]:
        assert self.positive is not None
        logits, classes = logits_and_targets(outputs, targets)
        return positive_log_odds(logits, self.positive)[:, None], classes[:, None] == self.positive

    def losses_and_probabilities(self, outputs: Tensor, targets: Tensor) -> tuple[np.ndarray, np.ndarray]:
        logits, classes = logits_and_targets(outputs, targets)
        log_probabilities = log_softmax(logits.astype(np.float64), axis=1)
        return -log_probabilities[np.arange(len(classes)), classes], np.exp(log_probabilities)

    def score_batch(self, output: Mapping[str, Any]) -> dict[str, float]:
        targets = output["y"].argmax(dim=1) if output["y"].ndim == 2 else output["y"]  # mixed: the larger share
        return {"acc": float((main_logits(output["y_pred"]).argmax(dim=1) == targets).float().mean())}

    def predictions(self, outputs: Tensor, top_k: int = 0) -> list[Prediction]:
        logits, _ = logits_and_targets(outputs, np.zeros(len(outputs)))
        probabilities = torch.from_numpy(logits).double().softmax(dim=1)
        chosen, ranked = decide(logits, self.positive, self.threshold), self._most_probable(probabilities, top_k)
        return [
            Prediction(self.labels[best], float(row[best]), top_k=top, thresholded=self._thresholded(row))
            for best, row, top in zip(chosen, probabilities.numpy(), ranked, strict=True)
        ]

    def _thresholded(self, probabilities: np.ndarray) -> tuple[Thresholded, ...]:
        if self.positive is None or self.threshold is None:
            return ()
        probability = float(probabilities[self.positive])
        return (Thresholded(self.labels[self.positive], probability, float(expit(self.threshold))),)

    def truth(self, label: str) -> str:
        index = self._index.get(label)
        return label if index is None else self.labels[index]

    def analyse(self, samples: Sequence[SampleResult]) -> Analysis:
        from .analysis import ClassAnalysis  # matplotlib and scikit-learn are slow to import

        return ClassAnalysis(samples, self.labels, self.options.positive_class)

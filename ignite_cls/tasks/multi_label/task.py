"""The multi-label task."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor

from ...config.components import construct, find
from ...config.schema import LABEL_KEYS, Config
from ...data.label_signs import tag_separator_of, warn_of_misreading
from ...data.pipeline import Pipeline
from ...data.readers.tags import label_of_tags, tags_in
from ...data.samples import Samples
from ...data.screening import LabelCheck
from ...errors import UserError, listed
from ...handlers.metrics.class_metric import scores_and_flags
from ...handlers.metrics.exact_metric import to_numpy
from ...support.findings import Findings
from ..base import Criterion
from ..classification.loss import WithAuxiliaryHeads, main_logits
from ..classification.whole_image import WholeImageTask
from ..results import Analysis, Prediction, SampleResult, Thresholded
from .ensemble import LabelEnsemble
from .labels import TagIndex, TagTally
from .loss import BCEWithLogitsLoss
from .scores import SCORES, MultiLabelScores, ScoreOptions, cross_entropies


@dataclass(frozen=True)
class LabelList(Prediction):
    separator: str | None = None

    @property
    def text(self) -> str:
        return label_of_tags(self.prediction or (), self.separator)


class MultiLabel(WholeImageTask):
    kind = "multi_label"
    main_indicator = "map"
    default_loss = "BCEWithLogitsLoss"
    unused_settings = (*LABEL_KEYS, "right_to_left")
    ensemble = LabelEnsemble
    score_names = SCORES

    def __init__(self, config: Config, findings: Findings, stored: Mapping[str, Any] | None = None) -> None:
        super().__init__(config, findings)
        self.options: ScoreOptions = self.metric_options(ScoreOptions, ["MultiLabelMetric"])
        self._separator = config.settings.tag_separator
        self.tag_reader = partial(tags_in, separator=self._separator)
        self.thresholds = np.zeros(0)
        """In log-odds, one for each label."""
        self._take_named_labels(stored)

    def set_labels(self, names: Sequence[str], first_index: int = 0) -> None:
        super().set_labels(names, first_index)
        self._index, self.thresholds = TagIndex(names, first_index, self._separator), np.zeros(len(names))

    def learn_labels(self, samples: Samples) -> None:
        if self.labels:
            return
        names = sorted({tag for label in set(samples.labels()) for tag in tags_in(label, self._separator)})
        if all(name.isascii() and name.isdigit() for name in names):
            names.sort(key=int)
        titles = listed(part.source.title for part in samples.parts)
        if len(names) < 2:
            found = f"only the tag '{names[0]}'" if names else "no tags"
            raise (self.config.train if self.config.train.dataset else self.config.eval).error(
                f"{titles} holds {found}, and a multi-label model needs two. Check label_column.", "dataset"
            )
        self._check_class_count(names, titles)
        self.set_labels(names)

    def source_options(self) -> dict[str, Any]:
        return {"has_tags": True}

    def class_check(self) -> LabelCheck:
        return TagTally(self, self._index)

    def review_training_data(self, samples: Samples, training: Pipeline, evaluation: Pipeline) -> None:
        warn_of_misreading(samples, "tags", self.findings)
        if not self._separator and tag_separator_of(list(set(samples.labels()))):
            message = "Spaces seem to part the tags, so each combination is a label. Set Global.tag_separator: ' '."
            self.findings.warn("misread_labels", message)
        super().review_training_data(samples, training, evaluation)

    def label_encoder(self) -> TagIndex:
        return self._index

    def criterion(self, samples: Samples | None) -> Criterion:
        def label_shares() -> np.ndarray:
            if samples is None:
                raise ValueError("balanced weights need a dataset to count. With your own batches, list the weights")
            indices = np.fromiter((k for label in samples.labels() for k in self._index.known(label)), np.int64)
            return np.bincount(indices, minlength=self.num_outputs) / len(samples)

        section = self.config["Loss"]
        provided = {"classes": self.labels, "label_shares": label_shares, "num_classes": self.num_outputs}
        return WithAuxiliaryHeads(
            construct(find(section, {"BCEWithLogitsLoss": BCEWithLogitsLoss}, "loss"), section, provided)
        )

    def score_batch(self, output: Mapping[str, Any]) -> dict[str, float]:
        are_right = (main_logits(output["y_pred"]) > 0) == (output["y"] > 0.5)
        return {"acc": float(are_right.all(dim=1).float().mean())}

    def metric(self, is_validation: bool) -> MultiLabelScores:
        return MultiLabelScores(self.labels, self.options, None if is_validation else self.thresholds)

    def use_thresholds(self, scores: Mapping[str, Any] | None) -> None:
        by_label = (scores or {}).get("thresholds_log_odds") or {}
        self.thresholds = np.array([by_label.get(label) or 0.0 for label in self.labels])

    def prepare_thresholds(self, positive_class: str | None, target_fpr: float | None) -> dict[str, Any]:
        if positive_class is not None:
            raise UserError("--positive-class is for a model of two classes. Here each label has its own threshold.")
        return {}

    def label_thresholds(self) -> dict[str, float]:
        return dict(zip(self.labels, self.thresholds.tolist(), strict=True))

    def set_label_thresholds(self, thresholds: Mapping[str, float]) -> None:
        self.use_thresholds({"thresholds_log_odds": thresholds})

    def detections(self, outputs: Tensor, targets: Tensor) -> tuple[np.ndarray, np.ndarray]:
        logits, actual = scores_and_flags(outputs, targets)
        return logits.astype(np.float64), actual

    def losses_and_probabilities(self, outputs: Tensor, targets: Tensor) -> tuple[np.ndarray, np.ndarray]:
        logits, actual = self.detections(outputs, targets)
        return cross_entropies(logits, actual), expit(logits)

    def predictions(self, outputs: Tensor, top_k: int = 0) -> list[Prediction]:
        logits = to_numpy(outputs).astype(np.float64)
        probabilities, are_given, limits = expit(logits), logits >= self.thresholds, expit(self.thresholds).tolist()
        confidences = expit(np.where(are_given, logits, -logits)).prod(axis=1).tolist()
        ranked = self._most_probable(torch.from_numpy(probabilities), top_k)
        return [
            LabelList(
                [self.labels[k] for k in np.flatnonzero(given)],
                confidence,
                top_k=top,
                thresholded=tuple(map(Thresholded, self.labels, row, limits)),
                separator=self._separator,
            )
            for given, confidence, top, row in zip(are_given, confidences, ranked, probabilities.tolist(), strict=True)
        ]

    def truth(self, label: str) -> str:
        return label_of_tags([self.labels[index] for index in self._index.known(label)], self._separator)

    def analyse(self, samples: Sequence[SampleResult]) -> Analysis:
        from .analysis import LabelAnalysis  # matplotlib and scikit-learn are slow to import

        return LabelAnalysis(samples, self.labels, self._index, self.thresholds)

"""The multi-label task."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from torch import nn

from ...config.components import construct, find
from ...config.schema import LABEL_KEYS, Config
from ...data.label_signs import report_misreading, tag_separator_of
from ...data.pipeline import Pipeline
from ...data.samples import Samples
from ...data.screening import LabelCheck
from ...errors import listed
from ...formats.labels import tags_in
from ...inference.postprocessing import TagPostprocessor
from ...support.findings import Findings
from ..base import Criterion
from ..classification.loss import WithAuxiliaryHeads, main_logits
from ..classification.whole_image import WholeImageTask
from ..metric_section import metric_options
from ..results import Analysis, SampleResult
from .labels import TagIndex, TagTally
from .loss import BCEWithLogitsLoss
from .scores import SCORES, MultiLabelScores, ScoreOptions
from .scoring import TagScoring


class MultiLabel(WholeImageTask):
    kind = "multi_label"
    main_indicator = "map"
    default_loss = "BCEWithLogitsLoss"
    unused_settings = (*LABEL_KEYS, "right_to_left")
    score_names = SCORES
    postprocessor: TagPostprocessor
    scoring: TagScoring

    def __init__(self, config: Config, findings: Findings, stored: Mapping[str, Any] | None = None) -> None:
        super().__init__(config, findings)
        self._options: ScoreOptions = metric_options(config["Metric"], ScoreOptions, ["MultiLabelMetric"])
        self._separator = config.settings.tag_separator
        self.tag_reader = partial(tags_in, separator=self._separator)
        self._take_named_labels(stored)

    def set_labels(self, names: Sequence[str], first_index: int = 0) -> None:
        super().set_labels(names, first_index)
        self._index = TagIndex(names, first_index, self._separator, self._codes)
        self.postprocessor = TagPostprocessor(names, self._separator, raises_alarms=bool(self._options.rates))
        self.scoring = TagScoring(self.postprocessor, self._options, self._index, self.config["Metric"])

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

    def label_check(self, model: nn.Module | None, pipeline: Pipeline | None) -> LabelCheck:
        return TagTally(self, self._index)

    def review_training_data(self, samples: Samples, training: Pipeline, evaluation: Pipeline) -> None:
        report_misreading(samples, "tags", self.findings, self.config.settings.trust_labels)
        if not self._separator and tag_separator_of(list(set(samples.labels()))):
            message = "Spaces seem to part the tags, so each combination is a label. Set Global.tag_separator: ' '."
            (self.findings.warn if self.config.settings.trust_labels else self.findings.error)(
                "misread_labels", message
            )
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
        return MultiLabelScores(self.labels, self.scoring.options, None if is_validation else self.postprocessor.limits)

    def analyse(self, samples: Sequence[SampleResult]) -> Analysis:
        from .analysis import LabelAnalysis  # matplotlib and scikit-learn are slow to import

        return LabelAnalysis(samples, self.labels, self._index, self.postprocessor.limits)

"""What the tasks share that give a whole image one logit for each label."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from torch import Tensor, nn

from ...config.section import Section
from ...data.pipeline import Pipeline
from ...data.readers.class_list import read_class_list
from ...data.samples import Samples
from ...models.classifiers import rescales_input
from ..base import Task
from ..results import Prediction
from .loss import main_logits
from .review import warn_of_cropping, warn_of_flips


class WholeImageTask(Task):
    is_stratified = True
    default_loss: ClassVar[str]
    _first_index = 0
    _rescales_input = False

    @classmethod
    def fill_defaults(cls, draft: Section) -> None:
        if not draft["Architecture"].get("name"):
            other = "" if draft["Global"]["task"] else ", or an 'Encoder' for a recogniser"
            raise draft.error(f"needs a 'name' for a classifier, such as small_cnn{other}.", "Architecture")
        super().fill_defaults(draft)
        draft["Loss"].setdefault("name", cls.default_loss)

    def _take_named_labels(self, stored: Mapping[str, Any] | None) -> None:
        """Those of a model file, or else of ``Global.class_list_path``."""
        if self.config["PostProcess"]:
            raise self.config.error("a classifier has no post-processing. Remove the section.", "PostProcess")
        if stored:
            self._rescales_input = bool(stored.get("transform_input"))
            self.set_labels(stored["labels"], stored.get("first_index", 0))
        elif path := self.config.settings.class_list_path:
            class_list = read_class_list(path, self.config.settings.encoding)
            self.set_labels(class_list.names, class_list.first_index)

    def set_labels(self, names: Sequence[str], first_index: int = 0) -> None:
        self.labels, self._first_index = list(names), first_index

    def _check_class_count(self, names: Sequence[str], titles: str) -> None:
        if (count := self.config["Architecture"].get("num_classes")) not in (None, len(names)):
            raise self.config["Architecture"].error(
                f"{titles} has {len(names)} classes. Remove this key, or name all {count} in Global.class_list_path.",
                "num_classes",
            )

    @property
    def num_outputs(self) -> int:
        return len(self.labels)

    def describe(self) -> dict[str, Any]:
        is_untold = self._rescales_input and self.config["Architecture"].get("pretrained") is not True
        rescaling = {"transform_input": True} if is_untold else {}
        return {"kind": self.kind, "labels": self.labels, "first_index": self._first_index, **rescaling}

    def adopt(self, checkpoint: Mapping[str, Any]) -> None:
        super().adopt(checkpoint)
        self._rescales_input = rescales_input(self.config["Architecture"], checkpoint)

    def build_model(self, num_outputs: int) -> nn.Module:
        model = super().build_model(num_outputs)
        if self._rescales_input:
            vars(model)["transform_input"] = True
        return model

    @classmethod
    def describe_classes(cls, names: Sequence[str]) -> dict[str, Any]:
        return {"kind": cls.kind, "labels": list(names), "first_index": 0}

    def read_labels(self, path: str, checkpoint: Mapping[str, Any]) -> list[str]:
        return read_class_list(path, self.config.settings.encoding).names

    def review_training_data(self, samples: Samples, training: Pipeline, evaluation: Pipeline) -> None:
        warn_of_flips(self.labels, training, self.findings)
        warn_of_cropping(samples.sizes(32), evaluation, self.findings)

    def infer(self, model: nn.Module, inputs: Tensor, targets: Any) -> Tensor:
        return main_logits(model(inputs))

    def tempered(self, outputs: Any, temperature: float) -> Tensor:
        return main_logits(outputs) / temperature

    @abstractmethod
    def losses_and_probabilities(self, outputs: Tensor, targets: Tensor) -> tuple[np.ndarray, np.ndarray]:
        """[N] and [N, labels]."""

    def miscalibration(self, outputs: Tensor, targets: Tensor, labels: Sequence[str]) -> float:
        return float(self.losses_and_probabilities(outputs, targets)[0].sum())

    def details(self, outputs: Tensor, targets: Tensor) -> list[dict[str, Any]]:
        headings = ["loss", *(f"p_{label}" for label in self.labels)]
        rows = np.column_stack(self.losses_and_probabilities(outputs, targets)).tolist()
        return [dict(zip(headings, row, strict=True)) for row in rows]

    @abstractmethod
    def predictions(self, outputs: Tensor, top_k: int = 0) -> list[Prediction]: ...

    def _most_probable(self, probabilities: Tensor, top_k: int) -> list[tuple[tuple[str, float], ...]]:
        ranked = probabilities.argsort(dim=1, descending=True, stable=True)[:, :top_k].tolist()
        rows = zip(probabilities.numpy(), ranked, strict=True)
        return [tuple((self.labels[k], float(row[k])) for k in top) for row, top in rows]

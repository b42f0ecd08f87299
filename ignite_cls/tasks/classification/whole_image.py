"""What the tasks share that give a whole image one logit for each label."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from torch import Tensor, nn

from ...config.section import Section
from ...data.pipeline import Pipeline
from ...data.readers.class_list import read_class_list
from ...data.samples import Samples
from ...inference.ensemble import AveragingEnsemble
from ...models.classifiers import rescales_input
from ..base import Task
from ..planning import Plan
from ..whole_image_plan import plan_whole_images
from .loss import main_logits
from .review import are_elongated, changed_by_flip, warn_of_cropping, warn_of_flips


class WholeImageTask(Task):
    is_stratified = True
    ensemble = AveragingEnsemble
    default_loss: ClassVar[str]
    _first_index = 0
    _codes: Sequence[str] = ()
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
            self._rescales_input, self._codes = bool(stored.get("transform_input")), stored.get("codes", ())
            self.set_labels(stored["labels"], stored.get("first_index", 0))
        elif path := self.config.settings.class_list_path:
            class_list = read_class_list(path, self.config.settings.encoding)
            self._codes = class_list.codes
            self.set_labels(class_list.names, class_list.first_index)
        else:
            self.set_labels([])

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
        codes = {"codes": list(self._codes)} if self._codes else {}
        return {"kind": self.kind, "labels": self.labels, "first_index": self._first_index, **codes, **rescaling}

    def inherit_from(self, checkpoint: Mapping[str, Any], is_resumed: bool = False) -> None:
        super().inherit_from(checkpoint, is_resumed)
        self._rescales_input = rescales_input(self.config["Architecture"], checkpoint)
        if self.pretrained_labels is None and (path := self.config.settings.pretrained_dict_path):
            self.pretrained_labels = read_class_list(path, self.config.settings.encoding).names

    def build_model(self, num_outputs: int) -> nn.Module:
        model = super().build_model(num_outputs)
        if self._rescales_input:
            vars(model)["transform_input"] = True
        return model

    def plan(self, model: nn.Module, samples: Samples | None, for_testing_only: bool) -> Plan:
        # Weights that are only tested keep their makers' crop.
        may_crop = for_testing_only or not samples or not are_elongated(samples.sizes(32))
        may_flip = not changed_by_flip(self.labels)
        return plan_whole_images(self.config, model, samples, for_testing_only, self.findings, may_flip, may_crop)

    def review_training_data(self, samples: Samples, training: Pipeline, evaluation: Pipeline) -> None:
        warn_of_flips(self.labels, training, self.findings)
        warn_of_cropping(samples.sizes(32), evaluation, self.findings)

    def infer(self, model: nn.Module, inputs: Tensor, targets: Any) -> Tensor:
        return main_logits(model(inputs))

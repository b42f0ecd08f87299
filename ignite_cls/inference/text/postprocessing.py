"""From a recogniser's probabilities to text: greedily, with a language model, or under a pattern or a lexicon."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar

import numpy as np

from ...errors import UserError
from ..postprocessing import Postprocessor, as_numpy
from ..results import Prediction
from .charset import Charset
from .constraints.constraint import Constraint, read_lexicon
from .ctc import CTCDecoding
from .language_model import LanguageModel
from .lookalikes import with_one_script_a_word


class TextPostprocessor(Postprocessor):
    """``stored`` is a model file's ``task``. ``encoding`` is that of a lexicon that is not Unicode."""

    extra_fields: ClassVar[tuple[str, ...]] = ("min_confidence",)
    own_decoding: Callable[[Any], Iterable[tuple[str, float]]] | None = None
    """A user's, which gives each text with its confidence."""

    def __init__(self, charset: Charset, stored: Mapping[str, Any], encoding: str | None) -> None:
        super().__init__(charset.labels)
        self.charset, self._encoding = charset, encoding
        self.outputs_per_column = (len(self.labels) + 1) / 4  # the encoders give a frame for every 4 columns, or fewer
        self.allowed: dict[str, Any] = dict(stored.get("allowed", {}))
        """A ``pattern``, and a ``lexicon``'s entries."""
        self.language_model = LanguageModel(stored["language_model"]) if stored.get("language_model") else None
        self.one_script_a_word = bool(stored.get("one_script_a_word"))
        self.is_forbidden: np.ndarray | None = None
        """For each class."""
        self._constraint: Constraint | None = None

    def describe(self) -> dict[str, Any]:
        """What it adds to a model file's ``task``."""
        entries = {"allowed": self.allowed, "language_model": self.language_model and self.language_model.description}
        return {key: value for key, value in (entries | {"one_script_a_word": self.one_script_a_word}).items() if value}

    def constrain(self, pattern: str | None, lexicon: str | None) -> None:
        """From now on, read only what these allow, whatever is stored with the model."""
        entries = None if lexicon is None else read_lexicon(lexicon, self._encoding)
        self.allowed = {key: value for key, value in (("pattern", pattern), ("lexicon", entries)) if value is not None}
        self._constraint = None

    def constraint(self) -> Constraint | None:
        """Built late, as a pretrained model's dictionary is known only once the labels are."""
        if self.allowed and self._constraint is None:
            if self.own_decoding:
                raise UserError("A pattern or a lexicon cannot go with a PostProcess of your own. Remove one of them.")
            self._constraint = Constraint(self.charset, self.allowed.get("pattern"), self.allowed.get("lexicon"))
        return self._constraint

    def allow_only(self, characters: str) -> None:
        """From now on, read no other characters."""
        allowed = set(characters.lower() if self.charset.lower_case else characters)
        if not allowed or allowed - self.charset.characters:
            unknown = "".join(sorted(allowed - self.charset.characters))
            raise UserError(f"The allowed characters must be in the model's dictionary, and {unknown!r} is not.")
        self.is_forbidden = np.array([False, *(label not in allowed for label in self.labels)])

    def weigh_language_model(self, weight: float) -> None:
        """0 turns it off."""
        learnt = self.language_model
        self.language_model = LanguageModel(learnt.description | {"weight": weight}) if learnt and weight else None

    def predictions(self, outputs: Any) -> list[Prediction]:
        probabilities = outputs["probabilities"] if isinstance(outputs, Mapping) else outputs
        if constraint := self.constraint():  # a softmax rounds to 0 what may yet be the only thing allowed
            probabilities = as_numpy(probabilities).clip(np.finfo(np.float32).tiny)
        if self.is_forbidden is not None:
            probabilities = np.where(self.is_forbidden, 0, as_numpy(probabilities))
        if self.own_decoding:
            return [Prediction(text, confidence) for text, confidence in self.own_decoding(probabilities)]
        if self.language_model and not constraint and isinstance(self.charset, CTCDecoding):
            answers = self.language_model.decode(self.charset, probabilities)
        else:
            answers = (constraint or self.charset).decode(probabilities)
        if self.one_script_a_word and not constraint and self.is_forbidden is None:
            return [with_one_script_a_word(answer, self.charset.characters) for answer in answers]
        return answers

"""Find the labels that a recogniser cannot learn."""

from __future__ import annotations

import functools
import math
import operator
from collections import Counter
from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

from ...config.schema import Config
from ...data.pipeline import Pipeline
from ...data.samples import Samples
from ...data.screening import LabelCheck, Rejection
from ...data.sources.base import Source
from ...errors import listed
from ...handlers.evaluation import evaluation_mode
from ...images.decoding import UnreadableImage
from ...images.limits import check_resized
from ...images.text_resize import LineResize, RatioResize, RecTVResize, Size
from ...images.turning import TURNED_FROM
from ...models.recognition.graph_recogniser import GraphRecogniser
from ...support.findings import Findings
from .codec import TextCodec
from .spelling_check import SpellingCheck

_LITTLE_COVERAGE = 0.5


def frames_needed(text: str) -> int:
    """CTC needs a frame for each character, and a blank between equal neighbours."""
    return len(text) + sum(map(operator.eq, text, text[1:]))


def share_of_vertical_text(samples: Samples) -> float:
    """A single letter may be tall, so it is not counted."""
    real = samples.without_generated()
    is_word = np.zeros(len(real), bool)
    is_word[[sample for sample in real.spread(100) if len(real.label(sample)) > 1]] = True
    sizes = real.keeping(is_word).sizes(100)
    return float(np.mean(sizes[:, 1] >= TURNED_FROM * sizes[:, 0])) if len(sizes) else 0.0


class TextCheck(LabelCheck):
    """Also counts the characters that it sees. With no model, it does not look at frames."""

    def __init__(
        self, codec: TextCodec, model: nn.Module | None, pipeline: Pipeline, config: Config, findings: Findings
    ) -> None:
        self._config, self._findings = config, findings
        self._codec, self._model, self._pipeline = codec, model, pipeline
        self._frames = functools.cache(self._count_frames)
        assert pipeline.text_resize is not None
        self._resize = pipeline.text_resize
        self._fewest_frames = math.inf if model is None else self._frames(self._resize.output_size(1, 1000))
        self.seen: set[str] = set()
        self.unknown: Counter[str] = Counter()
        self.first_unknown = ""
        self.labels = self.altered_labels = self.other_case_labels = self.non_latin_labels = 0
        self._spelling = SpellingCheck()

    def __call__(self, source: Source, row: int, label: str) -> Rejection | None:
        known = self._codec.known_part(label)
        self.labels += 1
        self.seen.update(known)
        if not label.isascii() and any(character.isalpha() and not character.isascii() for character in known):
            self.non_latin_labels += 1
        if not (label.isascii() and label.isprintable()):
            self._spelling.note(label, lambda: source.where(row))
        if len(known) != len(self._codec.spelt(label)):
            self._note_unknown(source, row, label)
        if not known:
            fix = "Add their characters to the dictionary (Global.character_dict_path)."
            return Rejection("no_known_character", "have no character of the dictionary", repr(label[:60]), fix)
        if len(known) > self._codec.max_length:
            reason = f"are longer than max_text_length ({self._codec.max_length})"
            fix = f"Set Global.max_text_length: {len(known)} to use them all."
            return Rejection("too_long", reason, f"{len(known)} characters", fix, len(known))
        if 2 * len(known) > self._fewest_frames and frames_needed(known) > self._fewest_frames:
            return self._check_frames(source, row, frames_needed(known))
        return None

    def _note_unknown(self, source: Source, row: int, label: str) -> None:
        unknown = [character for character in self._codec.spelt(label) if character not in self._codec.characters]
        self.unknown.update(unknown)
        self.other_case_labels += any(character.swapcase() in self._codec.characters for character in unknown)
        self.altered_labels += 1
        self.first_unknown = self.first_unknown or f"{source.where(row)}: {label[:60]!r}"

    def _check_frames(self, source: Source, row: int, needed: int) -> Rejection | None:
        is_fixed = isinstance(self._resize, RecTVResize) or (
            source.is_generated and not isinstance(self._resize, LineResize)
        )
        try:
            size = (1, 1000) if is_fixed else self._pipeline.turned(source.size(row))
            height, width = self._resize.output_size(*size)
            check_resized(width, height)
        except UnreadableImage:
            return None  # it is reported when its batch is loaded
        frames = self._frames((height, width))
        if needed <= frames:
            return None
        assert self._model is not None
        wanted = math.ceil(needed * width / frames)
        if self._model.nearest_input_size(height, wanted) != (height, wanted):  # type: ignore[operator]
            fix = f"The longest needs {needed} frames: widen the encoder to {wanted}, and raise out_char_num."
        elif isinstance(self._resize, LineResize):
            key = "max_width" if width >= self._resize.widths[-1] else "stretch"
            value = wanted if key == "max_width" else math.ceil(10 * self._resize.stretch * needed / frames + 1) / 10
            fix = f"The longest needs {needed} frames, which LineResize's {key}: {value} would give."
        elif isinstance(self._resize, RecTVResize):
            name = type(self._resize).__name__
            fix = (
                f"The longest needs {needed} frames, which an image width of {wanted} would give: set {name}'s "
                f"image_shape to [{height}, {wanted}]. LineResize in its place keeps each image's own shape."
            )
        elif isinstance(self._resize, RatioResize) and size[0] / size[1] > self._resize.max_ratio + 0.5:
            ratio = math.ceil(wanted / height)
            fix = f"The longest needs {needed} frames, which the loader's max_ratio: {ratio} would give."
        else:  # it keeps the image's shape, and that is too narrow
            stretch = math.ceil(10 * wanted / (height * size[0] / size[1]) + 1) / 10
            fix = (
                f"The longest needs {needed} frames. Resize with LineResize: {{height: {height}, stretch: {stretch}}}."
            )
        reason = "need more CTC frames than the model has (one a character, and one between equal neighbours)"
        return Rejection("too_few_frames", reason, f"needs {needed} frames, has {frames}", fix, wanted)

    def _count_frames(self, size: Size) -> int:
        assert self._model is not None
        image = torch.zeros(1, self._pipeline.channels, *size, device=next(self._model.parameters()).device)
        head = getattr(self._model.decoder, "ctc_decoder", self._model.decoder)
        with evaluation_mode(self._model), torch.no_grad():
            return int(head(self._model.get_submodule("encoder")(image)).shape[1])  # type: ignore[operator]

    def report(self, title: str, is_training: bool) -> None:
        metric, findings = self._config["Metric"], self._findings
        self._spelling.report(title, self._codec, self._config, findings, is_training)
        if self.unknown:
            counts = listed((f"{character!r} x{count:,}" for character, count in self.unknown.most_common()), 12)
            other_case = sum(n for c, n in self.unknown.items() if c.swapcase() in self._codec.characters)
            fix = "Add them to the dictionary if the model should read them."
            if 2 * other_case > self.unknown.total():
                fix = "The dictionary has most of them in the other case: add them, or change the labels' case."
            elif 2 * self.unknown[" "] > self.unknown.total():
                fix = "For spaces, set Global.use_space_char: true, with a dictionary file."
            findings.warn(
                "unknown_characters",
                f"{title}: {self.altered_labels:,} of {self.labels:,} labels hold characters outside the dictionary, "
                f"which are dropped from them: {counts}. {fix}\n  {self.first_unknown}",
            )
        if metric.get("is_filter") and self.non_latin_labels > 0.05 * self.labels:
            findings.warn(
                "is_filter",
                f"{metric.locate('is_filter')}: it erases the labels' non-Latin letters before they are compared, so "
                "acc counts wrong readings as right. Set it to false.",
            )

    def report_on_new_run(self) -> None:
        if self.other_case_labels > self._config.settings.max_lost_share * self.labels:
            self._findings.error(
                "other_case",
                f"{self.other_case_labels:,} of {self.labels:,} training labels would lose letters that the dictionary "
                "has only in the other case, so 'Hello' would be learnt as 'ello'. Add them to the dictionary, or "
                "change the labels' case. To drop the letters all the same, raise Global.max_lost_share.",
            )

    def report_forgetting(self, old_labels: Sequence[str]) -> None:
        covered = len(self.seen.intersection(old_labels))
        # A general model's dictionary is kept far wider than the data on purpose.
        if not isinstance(self._model, GraphRecogniser) and covered < _LITTLE_COVERAGE * len(set(old_labels)):
            self._findings.warn(
                "little_coverage",
                f"The new data covers only {covered} of the old dictionary's {len(set(old_labels))} characters, so "
                "the model may forget the rest. Mix in old data with a MixedDataSet, and watch it under Eval.sets.",
            )

"""Between text and class indices. A codec also knows how to run a model whose decoder declares it."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ...config.schema import MOST_CHARACTERS
from ...config.section import Section
from ...handlers.core.limits import require_range
from ...models.recognition.recogniser import Recogniser
from ..results import Prediction
from .direction import mirrored, page_order, reading_order
from .losses import ARLoss, CTCLoss, GTCLoss, Targets, Term, ctc_targets
from .spelling import Speller, composed

Outputs = Mapping[str, Tensor]
"""``probabilities``, [batch, positions, classes], and whatever else the codec's loss or guide needs."""

_OPTIONAL = ("bidi", "normal_form")
_LEFT_TO_RIGHT_RUN = re.compile(r"[a-zA-Z0-9 :*./%+-]+|.", re.DOTALL)
_RUN_WITH_ARABIC_DIGITS = re.compile(r"[a-zA-Z0-9\u0660-\u0669 :*./%+-]+|.", re.DOTALL)


def reverse_text(text: str, with_arabic_digits: bool) -> str:
    """Reverse the characters, but keep the order within numbers and Latin words."""
    return "".join(reversed((_RUN_WITH_ARABIC_DIGITS if with_arabic_digits else _LEFT_TO_RIGHT_RUN).findall(text)))


class Peak(NamedTuple):
    """A character that a CTC model writes, and the middle of its frames."""

    character: str
    confidence: float
    frame: float


@dataclass(frozen=True)
class FramedPrediction(Prediction):
    """``centres`` has the middle of each character, as a share of the input's width."""

    centres: tuple[float, ...] = ()


@dataclass
class TextCodec(ABC):
    """Index 0 is CTC's blank or the end token, and the labels follow.

    Args:
        lower_case: Lower-case a label before encoding it.
        reverse_labels: Encode CTC labels in the order in which they stand on the page.
        reverse_readings: Put CTC readings back in reading order.
        exact_reversal: Reverse readings as labels are reversed. OpenOCR's two rules differ on Arabic-Indic digits.
        bidi: Reverse by Unicode's bidirectional algorithm, and by neither of those rules.
        normal_form: Of labels, readings and comparisons. None takes text as it comes.
    """

    scheme: ClassVar[str]
    """The name in model files, and the start of OpenOCR's names for the label op, the post-processor and the loss."""
    loss: ClassVar[type[nn.Module]]
    """What evaluation reports. It has ``terms``."""
    special_outputs: ClassVar[int] = 1
    has_frames: ClassVar[bool] = False
    """True if the model reads column by column, so that the image's width limits a label's length."""

    labels: list[str]
    max_length: int
    lower_case: bool = False
    reverse_labels: bool = False
    reverse_readings: bool = False
    exact_reversal: bool = False
    bidi: bool = False
    normal_form: Literal["NFC"] | None = None

    def __post_init__(self) -> None:
        require_range(1, MOST_CHARACTERS, max_length=self.max_length)
        self.index_of = {label: index for index, label in enumerate(self.labels, 1) if len(label) == 1}
        self.characters = frozenset(self.index_of)
        self.guide: TextCodec | None = None
        self._speller = Speller(self.characters)

    def describe(self) -> dict[str, Any]:
        options = {key: value for key, value in asdict(self).items() if key != "labels"}
        # A run resumes only with the description that it began with, so keys that it lacks must stay out.
        return {"scheme": self.scheme} | {key: value for key, value in options.items() if value or key not in _OPTIONAL}

    def normalised(self, text: str) -> str:
        return composed(text) if self.normal_form else text

    def spelt(self, text: str) -> str:
        """As the dictionary would write it."""
        text = text.lower() if self.lower_case else text
        return self._speller(composed(text)) if self.normal_form and not text.isascii() else text

    def known_part(self, text: str) -> str:
        """The text without the characters that the dictionary lacks."""
        text = self.spelt(text)
        return text if self.characters.issuperset(text) else "".join(filter(self.characters.__contains__, text))

    def encode(self, text: str) -> list[int]:
        """Empty if the text cannot be encoded."""
        return self._indices(self.known_part(text))

    def _indices(self, known: str) -> list[int]:
        return [self.index_of[character] for character in known] if len(known) <= self.max_length else []

    def text_of(self, indices: Sequence[int]) -> str:
        return self.normalised("".join(self.labels[index - 1] for index in indices))

    def reference(self, text: str) -> str:
        """What a perfect model would read: the encoded label decoded again, or the raw one if it has no encoding."""
        return self.text_of(self.encode(text)) or self.normalised(text)

    @abstractmethod
    def __call__(self, texts: Sequence[str]) -> dict[str, Tensor]:
        """The targets of a batch. A label that cannot be encoded has length 0."""

    @abstractmethod
    def decode(self, probabilities: Tensor) -> list[Prediction]:
        """Greedily, from [batch, positions, classes]."""

    @abstractmethod
    def decode_step(self, logits: Any, targets: Targets) -> tuple[list[Prediction], list[str]]:
        """The readings and the references of a training step."""

    def forward(self, model: nn.Module, inputs: Tensor, targets: Targets) -> Any:
        """What the training loss takes."""
        return model(inputs, targets)

    def infer(self, model: nn.Module, inputs: Tensor, targets: Targets | None) -> Outputs:
        return {"probabilities": model(inputs)}

    @abstractmethod
    def loss_terms(self, loss: Any, outputs: Outputs, targets: Targets) -> list[Term]:
        """Of an evaluation batch. ``loss`` is an instance of the codec's own."""

    def stepwise_decoder(self, decoder: Section) -> Section | None:
        """The options of the part of the decoder that writes a character at a time, if it has one."""
        return None

    def _characters(self, indices: np.ndarray, confidences: np.ndarray) -> list[tuple[str, float]]:
        return [(self.labels[index - 1], p) for index, p in zip(indices.tolist(), confidences.tolist(), strict=True)]


def _peaks(probabilities: Tensor) -> tuple[np.ndarray, np.ndarray]:
    confidences, indices = probabilities.float().max(dim=-1)
    return indices.cpu().numpy(), confidences.cpu().numpy()


def _padded(rows: Sequence[Sequence[int]], width: int, padding: int) -> Tensor:
    table = np.full((len(rows), width), padding)
    for line, row in zip(table, rows, strict=True):
        line[: len(row)] = row
    return torch.from_numpy(table)


def _log(probabilities: Tensor) -> Tensor:
    return probabilities.clamp(min=torch.finfo(torch.float32).tiny).log()


class CTCCodec(TextCodec):
    """A distribution for each frame, from which repeats and blanks are dropped."""

    scheme = "CTC"
    loss: ClassVar[type[nn.Module]] = CTCLoss
    has_frames = True

    def encode(self, text: str) -> list[int]:
        if self.bidi:
            return self._indices(self.on_page(text))
        return super().encode(reverse_text(self.normalised(text), True) if self.reverse_labels else text)

    def on_page(self, text: str) -> str:
        """The known part of a label, in the order of the frames."""
        if not self.bidi:
            return self.known_part(reverse_text(text, self.exact_reversal) if self.reverse_readings else text)
        return "".join(filter(self.characters.__contains__, map(self._glyph, page_order(self.spelt(text)))))

    def _glyph(self, character: str) -> str:
        """A dictionary may have just one of a pair of brackets."""
        return character if character in self.characters else mirrored(character)

    def text_of(self, indices: Sequence[int]) -> str:
        if self.bidi or self.reverse_readings:
            return self.reading([Peak(self.labels[index - 1], 1, 0) for index in indices], 1, 1).text
        return super().text_of(indices)

    def __call__(self, texts: Sequence[str]) -> dict[str, Tensor]:
        encoded = [self.encode(text) for text in texts]
        return {"label": _padded(encoded, self.max_length, 0), "length": torch.tensor([len(row) for row in encoded])}

    def decode(self, probabilities: Tensor) -> list[Prediction]:
        readings: list[Prediction] = []
        for indices, confidences in zip(*_peaks(probabilities), strict=True):
            peaks = self.peaks_of(indices, confidences)
            confidence = float(np.mean([peak.confidence for peak in peaks], dtype=np.float32)) if peaks else 0.0
            readings.append(self.reading(peaks, confidence, len(indices)))
        return readings

    def peaks_of(self, path: np.ndarray, confidences: np.ndarray) -> list[Peak]:
        """Given each frame's class, and its probability."""
        first = np.flatnonzero((path != 0) & (np.diff(path, prepend=0) != 0))
        last = np.flatnonzero((path != 0) & (np.diff(path, append=0) != 0))
        characters, middles = self._characters(path[first], confidences[first]), (first + last + 1) / 2
        return [Peak(*character, middle) for character, middle in zip(characters, middles.tolist(), strict=True)]

    def reading(self, peaks: list[Peak], confidence: float, frames: int) -> FramedPrediction:
        """From peaks in the order of the frames."""
        if self.bidi or self.reverse_readings:
            peaks = self._in_reading_order([peak._replace(character=c) for peak in peaks for c in peak.character])
        return FramedPrediction(
            self.normalised("".join(peak.character for peak in peaks)),
            confidence,
            characters=tuple((peak.character, peak.confidence) for peak in peaks),
            centres=tuple(peak.frame / frames for peak in peaks),
        )

    def _in_reading_order(self, peaks: list[Peak]) -> list[Peak]:
        page = "".join(peak.character for peak in peaks)
        if self.bidi:
            return [peaks[k]._replace(character=self._glyph(c)) for c, k in zip(*reading_order(page), strict=True)]
        runs = list((_RUN_WITH_ARABIC_DIGITS if self.exact_reversal else _LEFT_TO_RIGHT_RUN).finditer(page))
        return [peak for run in reversed(runs) for peak in peaks[run.start() : run.end()]]

    def decode_step(self, logits: Any, targets: Targets) -> tuple[list[Prediction], list[str]]:
        own = ctc_targets(targets)
        rows = zip(own["label"].tolist(), own["length"].tolist(), strict=True)
        references = [self.text_of(row[:length]) for row, length in rows]
        return self.decode(logits["ctc"] if isinstance(logits, Mapping) else logits), references

    def forward(self, model: nn.Module, inputs: Tensor, targets: Targets) -> Any:
        return model(inputs)

    def loss_terms(self, loss: Any, outputs: Outputs, targets: Targets) -> list[Term]:
        return loss.terms(_log(outputs["probabilities"]), targets)


class AttentionCodec(TextCodec):
    """One character at a time, up to an end token. The start and padding tokens follow the labels."""

    scheme = "AR"
    loss = ARLoss
    special_outputs = 3

    def __call__(self, texts: Sequence[str]) -> dict[str, Tensor]:
        start, padding = len(self.labels) + 1, len(self.labels) + 2
        encoded = [self.encode(text) for text in texts]
        tokens = _padded([[start, *row, 0] for row in encoded], self.max_length + 2, padding)
        return {"label": tokens, "length": torch.tensor([len(row) for row in encoded])}

    def decode(self, probabilities: Tensor) -> list[Prediction]:
        readings = []
        for indices, confidences in zip(*_peaks(probabilities), strict=True):
            kept = (np.cumsum(indices == 0) == 0) & (indices <= len(self.labels))
            characters = self._characters(indices[kept], confidences[kept])
            text, confidence = self.text_of(indices[kept].tolist()), confidences[kept].mean() if characters else None
            readings.append(Prediction(text, confidence and float(confidence), characters=tuple(characters)))
        return readings

    def decode_step(self, logits: Any, targets: Targets) -> tuple[list[Prediction], list[str]]:
        rows = zip(targets["label"][:, 1:].tolist(), targets["length"].tolist(), strict=True)
        return self.decode(logits), [self.text_of(row[:length]) for row, length in rows]

    def infer(self, model: nn.Module, inputs: Tensor, targets: Targets | None) -> Outputs:
        if targets is None or not isinstance(model, Recogniser):
            return super().infer(model, inputs, targets)
        features = model.encoder(inputs)
        return {"probabilities": model.decoder(features, None), "teacher_forced": model.decoder(features, targets)}

    def loss_terms(self, loss: Any, outputs: Outputs, targets: Targets) -> list[Term]:
        return loss.terms(outputs["teacher_forced"], targets) if "teacher_forced" in outputs else []

    def stepwise_decoder(self, decoder: Section) -> Section | None:
        return decoder


class GuidedCodec(CTCCodec):
    """CTC, with the targets of an attention head that guides it in training."""

    scheme = "GTC"
    loss = GTCLoss
    guide: AttentionCodec

    def __post_init__(self) -> None:
        super().__post_init__()
        self.guide = AttentionCodec(self.labels, self.max_length, self.lower_case, normal_form=self.normal_form)

    def __call__(self, texts: Sequence[str]) -> dict[str, Tensor]:
        return self.guide(texts) | {f"ctc_{key}": value for key, value in super().__call__(texts).items()}

    def forward(self, model: nn.Module, inputs: Tensor, targets: Targets) -> Any:
        return model(inputs, targets)

    def infer(self, model: nn.Module, inputs: Tensor, targets: Targets | None) -> Outputs:
        if not isinstance(model, Recogniser):  # an exported model has lost its guide
            return super().infer(model, inputs, targets)
        features = model.encoder(inputs)
        heads = model.decoder(features, None)
        outputs = {"probabilities": heads["ctc"], "guide": heads["gtc"]}
        if targets is not None:
            outputs["teacher_forced"] = getattr(model.decoder, "gtc_decoder", model.decoder)(features, targets)
        return outputs

    def loss_terms(self, loss: Any, outputs: Outputs, targets: Targets) -> list[Term]:
        if "teacher_forced" not in outputs:
            return super().loss_terms(CTCLoss(), outputs, ctc_targets(targets))
        return loss.terms({"ctc": _log(outputs["probabilities"]), "gtc": outputs["teacher_forced"]}, targets)

    def stepwise_decoder(self, decoder: Section) -> Section | None:
        return decoder.get("gtc_decoder")


CODECS = {codec.scheme: codec for codec in (CTCCodec, AttentionCodec, GuidedCodec)}

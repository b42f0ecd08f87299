"""The codecs that a decoder may declare."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from ...config.section import Section
from ...inference.results import Prediction
from ...inference.text.charset import Charset, best_classes
from ...inference.text.ctc import CTCDecoding
from ...models.recognition.recogniser import Recogniser
from .losses import ARLoss, CTCLoss, GTCLoss, Targets, Term, ctc_targets

Outputs = Mapping[str, Tensor]
"""``probabilities``, [batch, positions, classes], and whatever else the codec's loss or guide needs."""

_OPTIONAL = ("bidi", "normal_form")


class TextCodec(Charset):
    """Adds what training needs to a ``Charset``: the targets, the loss, and how to run the model."""

    scheme: ClassVar[str]
    """The name in model files, and the start of OpenOCR's names for the label op, the post-processor and the loss."""
    loss: ClassVar[type[nn.Module]]
    """What evaluation reports. It has ``terms``."""
    special_outputs: ClassVar[int] = 1
    has_frames: ClassVar[bool] = False
    """True if the model reads column by column, so that the image's width limits a label's length."""
    guide: TextCodec | None = None

    def describe(self) -> dict[str, Any]:
        options = {key: value for key, value in asdict(self).items() if key != "labels"}
        # A run resumes only with the description that it began with, so keys that it lacks must stay out.
        return {"scheme": self.scheme} | {key: value for key, value in options.items() if value or key not in _OPTIONAL}

    @abstractmethod
    def __call__(self, texts: Sequence[str]) -> dict[str, Tensor]:
        """The targets of a batch. A label that cannot be encoded has length 0."""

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


def _padded(rows: Sequence[Sequence[int]], width: int, padding: int) -> Tensor:
    table = np.full((len(rows), width), padding)
    for line, row in zip(table, rows, strict=True):
        line[: len(row)] = row
    return torch.from_numpy(table)


def _log(probabilities: Tensor) -> Tensor:
    return probabilities.clamp(min=torch.finfo(torch.float32).tiny).log()


class CTCCodec(CTCDecoding, TextCodec):
    scheme = "CTC"
    loss: ClassVar[type[nn.Module]] = CTCLoss
    has_frames = True

    def __call__(self, texts: Sequence[str]) -> dict[str, Tensor]:
        encoded = [self.encode(text) for text in texts]
        return {"label": _padded(encoded, self.max_length, 0), "length": torch.tensor([len(row) for row in encoded])}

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
        for indices, confidences in zip(*best_classes(probabilities), strict=True):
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

"""The recognition task."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import torch
from torch import Tensor, nn

from ...config.components import construct, find, is_import_path
from ...config.schema import LABEL_KEYS, label_scheme, operations_of
from ...config.section import Section
from ...data.pipeline import Pipeline
from ...data.readers.dictionary import read_dictionary
from ...data.samples import Samples
from ...data.screening import Judge
from ...data.transforms.catalogue import LABEL_OPERATIONS
from ...errors import UserError
from ...handlers.metrics.text_scores import TextScores
from ...models.recognition.recogniser import DECODERS, Recogniser
from ...support.findings import Findings
from ..base import Criterion, Plan, Prediction, Task
from .codec import Scheme, TextCodec
from .losses import LOSSES, ctc_targets
from .plan import plan_recognition
from .scores import GUIDE_SCORES, SCORES, Reading, RecognitionScores, ScoreOptions
from .screening import LabelJudge

_POST_PROCESSES: dict[str, Scheme] = {"CTCLabelDecode": "CTC", "ARLabelDecode": "AR", "GTCLabelDecode": "GTC"}
_LITTLE_COVERAGE = 0.5


def _post_process_options(
    gtc_label_decode: Section | None = None, only_gtc: bool = False, with_ratio: bool = False
) -> None:
    """The keys that OpenOCR's post-processors take besides the dictionary's. None has an effect."""


def _label_operation_options(is_reverse: bool = False, gtc_label_encode: Section | None = None) -> bool:
    return is_reverse


class Recognition(Task):
    kind = "recognition"
    leading_rows = 1

    def __init__(self, config: Section, findings: Findings, stored: Mapping[str, Any] | None = None) -> None:
        super().__init__(config, findings)
        self.options: ScoreOptions = self._metric_options(ScoreOptions, ["RecMetric", "RecGTCMetric"])
        self._decoder = config["Architecture"]["Decoder"]
        self.codec = TextCodec(**stored["codec"], labels=stored["labels"]) if stored else self._new_codec()
        self.labels = self.codec.labels
        self._decoder["out_channels"] = self.num_outputs
        self.indicators = SCORES + (GUIDE_SCORES if self.codec.scheme == "GTC" else ())
        self._text_scores = TextScores(**vars(self.options))
        self._own_decoding = None
        self._is_forbidden: Tensor | None = None
        if is_import_path(str(config["PostProcess"].get("name"))):
            section = config["PostProcess"]
            self._own_decoding = construct(find(section, {}, "post-processor"), section, {"characters": self.labels})
        # Evaluation reports the scheme's own loss even when training uses an imported one, so it needs no such code.
        default_loss = f"{self.codec.scheme}Loss"
        is_default = config["Loss"]["name"] == default_loss
        self._evaluation_loss = construct(LOSSES[default_loss], config["Loss"] if is_default else Section())

    def _scheme(self) -> Scheme:
        decoder, post_process = self._decoder["name"], self.config["PostProcess"]
        if not is_import_path(str(decoder)):
            find(self._decoder, DECODERS, "decoder")
        scheme = _POST_PROCESSES[f"{label_scheme(self.config)}LabelDecode"]
        if not is_import_path(str(post_process["name"])):
            find(post_process, _POST_PROCESSES, "post-processor")
            construct(_post_process_options, post_process, ignored=("name", *LABEL_KEYS))
        components = [(section.get("name"), section) for section in (post_process, self.config["Loss"])]
        for name, section in components + self._label_operations():
            if name in (*_POST_PROCESSES, *LOSSES, *LABEL_OPERATIONS) and not name.startswith(scheme):
                wanted = scheme + name.removeprefix("AR").removeprefix("CTC").removeprefix("GTC")
                raise section.error(f"{name} does not go with this {decoder}. Use {wanted}, or leave it out.")
        return scheme

    def _label_operations(self) -> list[tuple[Any, Section]]:
        datasets = (self.config[split]["dataset"] for split in ("Train", "Eval"))
        return [entry for dataset in datasets for entry in operations_of(dataset) if entry[0] in LABEL_OPERATIONS]

    def _new_codec(self) -> TextCodec:
        settings, scheme = self.config["Global"], self._scheme()
        path, right_to_left = settings["character_dict_path"], settings["right_to_left"]
        labels = read_dictionary(path, settings["use_space_char"], self.findings, settings["encoding"])
        asks_to_reverse = any(
            [
                construct(_label_operation_options, options, ignored=LABEL_KEYS)
                for _, options in self._label_operations()
            ]
        )
        is_arabic = right_to_left is None and "arabic" in (path or "")
        if is_arabic and not asks_to_reverse and scheme != "AR":
            self.findings.warn(
                "right_to_left",
                "The dictionary's path holds 'arabic', so readings are reversed, but labels are not. That is right "
                "only for labels stored in visual order. For ordinary text, set Global.right_to_left: true.",
            )
        return TextCodec(
            labels,
            scheme,
            settings["max_text_length"],
            lower_case=path is None,
            reverse_labels=bool(right_to_left) or (is_arabic and asks_to_reverse),
            reverse_readings=bool(right_to_left) or is_arabic,
            exact_reversal=bool(right_to_left),
        )

    @property
    def num_outputs(self) -> int:
        return len(self.labels) + (3 if self.codec.scheme == "AR" else 1)

    def describe(self) -> dict[str, Any]:
        codec = {key: value for key, value in asdict(self.codec).items() if key != "labels"}
        return {"kind": self.kind, "labels": self.labels, "codec": codec}

    def offer_to_sources(self) -> dict[str, Any]:
        return {
            "alphabet": self.labels,
            "can_encode": lambda text: len(self.codec.known_part(text)) == len(text),
            "max_text_length": self.codec.max_length,
        }

    def read_labels(self, path: str, checkpoint: Mapping[str, Any]) -> list[str]:
        settings = self.config["Global"]
        their_settings = (checkpoint.get("config") or {}).get("Global", {})
        has_space = their_settings.get("use_space_char", settings["use_space_char"])
        return read_dictionary(path, has_space, Findings(), settings["encoding"])

    def plan(self, model: nn.Module, samples: Samples | None, for_testing_only: bool) -> Plan:
        neck = self._decoder.get("svtr_encoder") or Section()
        if neck.get("use_guide") and not for_testing_only:
            self.findings.warn(
                "use_guide",
                f"{neck.locate('use_guide')}: no gradient reaches the encoder, so only the decoder will learn. "
                "The config is followed; set it to false to train the whole model.",
            )
        nearest_size = getattr(model, "nearest_input_size", lambda height, width: (height, width))
        return plan_recognition(self.config, nearest_size, for_testing_only, self.findings)

    def judge(self, model: nn.Module | None, pipeline: Pipeline, is_training: bool) -> Judge:
        has_frames = isinstance(model, Recogniser) and self.codec.scheme != "AR"
        return LabelJudge(self.codec, model if has_frames else None, pipeline)

    def review(self, name: str, judge: Judge, is_training: bool) -> None:
        assert isinstance(judge, LabelJudge)
        judge.report(name, self.config["Metric"], self.findings)
        decoder = self._decoder.get("gtc_decoder") if self.codec.scheme == "GTC" else self._decoder
        if self.codec.scheme != "CTC" and decoder and decoder.get("max_len", 25) < self.codec.max_length:
            self.findings.warn(
                "max_len",
                f"{decoder.locate('max_len')}: the decoder stops after {decoder.get('max_len', 25)} characters, but "
                f"labels may have {self.codec.max_length}. Set it to {self.codec.max_length}.",
            )

    def review_fine_tuning(self, old_labels: Sequence[str], judge: Judge) -> None:
        assert isinstance(judge, LabelJudge)
        covered = len(judge.seen.intersection(old_labels))
        if covered < _LITTLE_COVERAGE * len(set(old_labels)):
            self.findings.warn(
                "little_coverage",
                f"The new data covers only {covered} of the old dictionary's {len(set(old_labels))} characters, so "
                "the model may forget the rest. Mix in old data with a MixedDataSet, and watch it under Eval.sets.",
            )

    def encoder(self) -> TextCodec:
        return self.codec

    def forward(self, model: nn.Module, inputs: Tensor, targets: Any) -> Any:
        return model(inputs) if self.codec.scheme == "CTC" else model(inputs, targets)

    def criterion(self, samples: Samples | None) -> Criterion:
        return construct(find(self.config["Loss"], LOSSES, "loss"), self.config["Loss"])

    def infer(self, model: nn.Module, inputs: Tensor, targets: Any) -> dict[str, Any]:
        """Each head's probabilities and, given targets, the teacher-forced logits for the loss."""
        if self.codec.scheme == "CTC" or not isinstance(model, Recogniser):
            return {"gtc" if self.codec.scheme == "AR" else "ctc": model(inputs)}
        features = model.encoder(inputs)
        outputs = model.decoder(features, None)
        outputs = outputs if isinstance(outputs, dict) else {"gtc": outputs}
        if targets is not None:
            outputs["teacher_forced"] = getattr(model.decoder, "gtc_decoder", model.decoder)(features, targets)
        return outputs

    def metric(self, is_validation: bool) -> RecognitionScores:
        return RecognitionScores(self._read, self.options)

    def _read(self, outputs: Mapping[str, Tensor], targets: Any, labels: Sequence[str]) -> Reading:
        readings = [self.predictions(outputs)]
        if len(outputs.keys() & {"ctc", "gtc"}) == 2:
            readings.append(self.codec.decode(outputs["gtc"], for_ctc=False))
        heads = [
            ([p.prediction or "" for p in reading], [self.codec.reference(text, for_ctc) for text in labels])
            for reading, for_ctc in zip(readings, ("ctc" in outputs, False), strict=False)
        ]
        logits: Any = outputs.get("teacher_forced")
        if "ctc" in outputs:
            log_probabilities = outputs["ctc"].clamp(min=torch.finfo(torch.float32).tiny).log()
            if logits is None and self.codec.scheme == "GTC":  # an exported model has lost its guide
                return Reading(heads, LOSSES["CTCLoss"]().terms(log_probabilities, ctc_targets(targets)))
            logits = log_probabilities if logits is None else {"ctc": log_probabilities, "gtc": logits}
        return Reading(heads, [] if logits is None else self._evaluation_loss.terms(logits, targets))

    def score_batch(self, output: Mapping[str, Any]) -> dict[str, float]:
        for_ctc, logits = self.codec.scheme != "AR", output["y_pred"]
        targets = ctc_targets(output["y"]) if for_ctc else output["y"]
        readings = self.codec.decode(logits["ctc"] if isinstance(logits, Mapping) else logits, for_ctc)
        rows = zip(targets["label"][:, 0 if for_ctc else 1 :].tolist(), targets["length"].tolist(), strict=True)
        metric = self._text_scores
        references = [self.codec.text_of(row[:length], for_ctc) for row, length in rows]
        scores = metric.combine([metric.summarise([reading.prediction or "" for reading in readings], references)])
        return {name: scores[name] for name in ("acc", "norm_edit_dis")}

    def predictions(self, outputs: Mapping[str, Tensor], top_k: int = 0) -> list[Prediction]:
        probabilities = outputs["ctc" if "ctc" in outputs else "gtc"]
        if self._is_forbidden is not None:
            probabilities = probabilities.masked_fill(self._is_forbidden.to(probabilities.device), 0)
        if self._own_decoding is not None:
            return [Prediction(text, confidence) for text, confidence in self._own_decoding(probabilities)]
        return self.codec.decode(probabilities, for_ctc="ctc" in outputs)

    def allow_only(self, characters: str, model: nn.Module) -> None:
        """From now on, read no other characters."""
        allowed = set(characters.lower() if self.codec.lower_case else characters)
        if not allowed or allowed - self.codec.characters:
            unknown = "".join(sorted(allowed - self.codec.characters))
            raise UserError(f"The allowed characters must be in the model's dictionary, and {unknown!r} is not.")
        is_forbidden = self._is_forbidden = torch.tensor([False, *(label not in allowed for label in self.labels)])
        # A decoder that reads its own output must not be led on by a character that it may not write.
        for name, layer in model.named_modules():
            if name.endswith("tgt_word_prj"):
                layer.register_forward_hook(lambda _, __, out: out.masked_fill(is_forbidden.to(out.device), -torch.inf))

    def as_compared(self, label: str, reading: str) -> tuple[str, str]:
        """The two strings whose equality ``acc`` counts."""
        reference = self.codec.reference(label, for_ctc=self.codec.scheme != "AR")
        return self._text_scores.normalise(reference), self._text_scores.normalise(reading)

    def truth(self, label: str) -> str:
        return label

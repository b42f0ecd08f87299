"""The recognition task."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, cast

import torch
from torch import Tensor, nn

from ...config.components import construct, find, is_import_path
from ...config.schema import LABEL_KEYS, Config
from ...config.section import Section
from ...data.label_signs import warn_of_misreading
from ...data.pipeline import Pipeline
from ...data.readers.dictionary import ENGLISH_DICTIONARY, read_dictionary
from ...data.samples import Samples
from ...data.screening import LabelCheck
from ...data.transforms.text_resize import RatioResize
from ...errors import UserError
from ...handlers.metrics.text_scores import TextScores
from ...models.features import pooled
from ...models.recognition.recogniser import Recogniser
from ...support.findings import Findings
from ...support.stock_files import where_published
from ...support.text_files import missing_path, user_path
from ..base import Criterion, ExportPlan, ExportTarget, Task
from ..planning import Plan
from ..results import Analysis, Prediction, SampleResult
from .borrowed import borrowed_defaults, leaves_network_to_weights, settle_borrowed_network
from .codec import CODECS, CTCCodec, Outputs, TextCodec
from .constraints.constraint import Constraint, read_lexicon
from .declarations import check_components, check_post_process, declared_codec, declared_loss, label_operations
from .ensemble import VotingEnsemble
from .language_model import LanguageModel, distinct_texts
from .losses import LOSSES
from .plan import plan_recognition
from .rapidocr import RapidOcrTarget
from .scores import GUIDE_SCORES, SCORES, Reading, RecognitionScores, ScoreOptions
from .screening import TextCheck, share_of_vertical_text
from .scripts import characters_of, dictionary_for
from .spelling import composed_dictionary


def _asks_to_reverse(is_reverse: bool = False, gtc_label_encode: Section | None = None) -> bool:
    """Takes the keys of a label op besides the dictionary's."""
    return is_reverse


class Recognition(Task):
    kind = "recognition"
    leading_rows = 1
    unused_settings = ("class_list_path", "tag_separator")
    evaluation_sections: ClassVar[tuple[str, ...]] = ("Metric", "Loss")
    prediction_fields: ClassVar[tuple[str, ...]] = ("min_confidence",)
    ensemble = VotingEnsemble
    metric_names: tuple[str, ...] = ("RecMetric", "RecGTCMetric")

    def __init__(self, config: Config, findings: Findings, stored: Mapping[str, Any] | None = None) -> None:
        super().__init__(config, findings)
        self.options: ScoreOptions = self.metric_options(ScoreOptions, self.metric_names)
        self._decoder = config["Architecture"]["Decoder"]
        self._allowed: dict[str, Any] = dict(stored.get("allowed", {})) if stored else self._allowed_by_config()
        """A ``pattern``, and a ``lexicon``'s entries."""
        self._constraint: Constraint | None = None
        self._set_codec(self._stored_codec(stored) if stored else self._new_codec())
        learnt = (stored or {}).get("language_model")
        self._language_model = LanguageModel(learnt) if learnt else None
        self._has_own_labels = bool(stored or config.settings.character_dict_path)
        self.score_names = SCORES + (GUIDE_SCORES if self.codec.guide else ())
        self._is_forbidden: Tensor | None = None
        # Evaluation reports the codec's own loss even when training uses an imported one, so it needs no such code.
        trains_on_it = config["Loss"]["name"] == f"{self.codec.scheme}Loss"
        self._evaluation_loss = construct(self.codec.loss, config["Loss"] if trains_on_it else Section())

    @classmethod
    def fill_defaults(cls, draft: Section) -> None:
        if leaves_network_to_weights(draft):
            settle_borrowed_network(draft)
        elif not draft["Architecture"].get("Encoder"):
            raise draft.error("needs an 'Encoder' for a recogniser, such as {name: SmallTextEncoder}.", "Architecture")
        super().fill_defaults(draft)
        draft["Architecture"].child("Decoder").setdefault("name", "CTCDecoder")
        # A model file names both, and so opens as ONNX without its decoder's code.
        if "name" not in draft["PostProcess"]:
            draft["PostProcess"]["name"] = f"{declared_codec(draft).scheme}LabelDecode"
        if "name" not in draft["Loss"]:
            draft["Loss"]["name"] = declared_loss(draft)

    def stored_config(self) -> dict[str, Any]:
        config = super().stored_config()
        config["Architecture"]["Decoder"]["out_channels"] = self.num_outputs  # OpenOCR builds its model from this
        return config

    def _allowed_by_config(self) -> dict[str, Any]:
        named = check_post_process(self.config, declared_codec(self.config))
        return self._allowed_by(named.get("pattern"), named.get("lexicon"))

    def _allowed_by(self, pattern: str | None, lexicon: str | None) -> dict[str, Any]:
        entries = None if lexicon is None else read_lexicon(lexicon, self.config.settings.encoding)
        return {key: value for key, value in (("pattern", pattern), ("lexicon", entries)) if value is not None}

    @property
    def is_constrained(self) -> bool:
        return bool(self._allowed)

    def constrain(self, pattern: str | None, lexicon: str | None) -> None:
        """From now on, read only what these allow, whatever is stored with the model."""
        self._allowed, self._constraint = self._allowed_by(pattern, lexicon), None
        self._built_constraint()

    def _built_constraint(self) -> Constraint | None:
        """Built late, as a pretrained model's dictionary is known only once the labels are."""
        if self._allowed and self._constraint is None:
            if self._own_decoding:
                raise UserError("A pattern or a lexicon cannot go with a PostProcess of your own. Remove one of them.")
            self._constraint = Constraint(self.codec, self._allowed.get("pattern"), self._allowed.get("lexicon"))
        return self._constraint

    def _set_codec(self, codec: TextCodec) -> None:
        self.codec, self.labels, section = codec, codec.labels, self.config["PostProcess"]
        self._text_scores = TextScores(**vars(self.options), normal_form=codec.normal_form)
        self._own_decoding = self._constraint = None
        if is_import_path(str(section.get("name"))):
            self._own_decoding = construct(find(section, {}, "post-processor"), section, {"characters": self.labels})

    def adopt(self, checkpoint: Mapping[str, Any]) -> None:
        architecture = self.config["Architecture"]
        brings_network = (checkpoint.get("network") or {}).get("kind") == "graph_recogniser"
        if brings_network and architecture.get("Encoder"):
            raise architecture.error(
                "PP-OCR's weights bring their own network. Remove Encoder, Decoder and in_channels, "
                "or write a new config with: ignite-cls init DATA --pretrained FILE",
                "Encoder",
            )
        if not brings_network and not architecture.get("Encoder"):
            raise architecture.error("needs a 'name' for a classifier, or an 'Encoder' for a recogniser.")
        if brings_network:
            self.network = checkpoint["network"]
        if self._learns_labels:
            self._set_codec(replace(self.codec, labels=list(checkpoint["task"]["labels"]), lower_case=False))

    def follow_config(self) -> None:
        self._allowed, self._constraint = self._allowed_by_config() or self._allowed, None
        if (weight := self._language_model_weight()) and not self._language_model:
            raise self.config["PostProcess"].error("training learns it, and these weights have none.", "language_model")
        if weight is not None and self._language_model:
            self._language_model = (
                LanguageModel(self._language_model.description | {"weight": weight}) if weight else None
            )

    def resume_as(self, stored: Mapping[str, Any]) -> None:
        if stored.get("kind") == self.kind and not stored["codec"].get("normal_form"):
            is_same = composed_dictionary(stored["labels"]) == self.labels
            labels = list(stored["labels"]) if is_same else self.labels
            self._set_codec(replace(self.codec, labels=labels, bidi=False, normal_form=None))

    @property
    def _learns_labels(self) -> bool:
        return self.network is not None and not self._has_own_labels

    def learn_labels(self, samples: Samples) -> None:
        if self._learns_labels:
            used = characters_of(samples.labels(), self.codec.bidi)
            self._set_codec(replace(self.codec, labels=dictionary_for(self.labels, used)))
        if weight := self._language_model_weight():
            texts = distinct_texts(map(cast("CTCCodec", self.codec).on_page, set(samples.labels())))
            self._language_model = LanguageModel.learnt(texts, weight)

    def _language_model_weight(self) -> float | None:
        section = self.config["PostProcess"]
        if section.get("language_model") is None:
            return None
        if not self.codec.has_frames:
            raise section.error("this is for CTC decoders. Remove it.", "language_model")
        return check_post_process(self.config, type(self.codec)).get("language_model")

    def _codec_class(self) -> type[TextCodec]:
        return declared_codec(self.config)

    def _check_components(self, codec: type[TextCodec], is_stored: bool = False) -> None:
        (check_post_process if is_stored else check_components)(self.config, codec)

    def _stored_codec(self, stored: Mapping[str, Any]) -> TextCodec:
        options = dict(stored["codec"])
        codec = CODECS.get(options.pop("scheme")) or self._codec_class()
        self._check_components(codec, is_stored=True)
        return codec(stored["labels"], **options)

    def _new_codec(self) -> TextCodec:
        settings, codec = self.config.settings, self._codec_class()
        self._check_components(codec)
        path, right_to_left = settings.character_dict_path, settings.right_to_left
        if path and not user_path(path).exists() and Path(path).name != ENGLISH_DICTIONARY:
            raise settings.error(
                missing_path(user_path(path), "The dictionary") + where_published(path), "character_dict_path"
            )
        labels = read_dictionary(path, settings.use_space_char, self.findings, settings.encoding)
        wishes = [construct(_asks_to_reverse, ops, ignored=LABEL_KEYS) for _, ops in label_operations(self.config)]
        asks_to_reverse = any(wishes)
        is_arabic = right_to_left is None and "arabic" in (path or "")
        if is_arabic and not asks_to_reverse and codec.has_frames:
            self.findings.warn(
                "right_to_left",
                "The dictionary's path holds 'arabic', so readings are reversed, but labels are not. That is right "
                "only for labels stored in visual order. For ordinary text, set Global.right_to_left: true.",
            )
        return codec(
            composed_dictionary(labels),
            settings.max_text_length,
            lower_case=path is None,
            reverse_labels=bool(right_to_left) or (is_arabic and asks_to_reverse),
            reverse_readings=bool(right_to_left) or is_arabic,
            exact_reversal=bool(right_to_left),
            bidi=bool(right_to_left),
            normal_form="NFC",
        )

    @property
    def num_outputs(self) -> int:
        return len(self.labels) + self.codec.special_outputs

    @property
    def outputs_per_column(self) -> float:
        return self.num_outputs / 4  # the encoders give a frame for every 4 columns, or fewer

    def describe(self) -> dict[str, Any]:
        optional = {
            "allowed": self._allowed,
            "language_model": self._language_model and self._language_model.description,
        }
        return super().describe() | {"codec": self.codec.describe()} | {k: v for k, v in optional.items() if v}

    def source_options(self) -> dict[str, Any]:
        return {
            # A borrowed dictionary is about to be cut down to what the labels use.
            "alphabet": [label for label in self.labels if label.isascii()] if self._learns_labels else self.labels,
            "can_encode": lambda text: self.codec.characters.issuperset(self.codec.spelt(text)),
            "text_version": 2 if self.codec.normal_form else 1,
            "max_text_length": self.codec.max_length,
        }

    def read_labels(self, path: str, checkpoint: Mapping[str, Any]) -> list[str]:
        settings = self.config.settings
        their_settings = (checkpoint.get("config") or {}).get("Global", {})
        has_space = their_settings.get("use_space_char", settings.use_space_char)
        return composed_dictionary(read_dictionary(path, has_space, Findings(), settings.encoding))

    def plan(self, model: nn.Module, samples: Samples | None, for_testing_only: bool) -> Plan:
        self._built_constraint()  # so that it is refused before the first step
        neck = self._decoder.get("svtr_encoder") or Section()
        if neck.get("use_guide") and not for_testing_only:
            self.findings.warn(
                "use_guide",
                f"{neck.locate('use_guide')}: no gradient reaches the encoder, so only the decoder will learn. "
                "The config is followed; set it to false to train the whole model.",
            )
        stepwise, longest = self.codec.stepwise_decoder(self._decoder), self.codec.max_length
        if stepwise and stepwise.get("max_len", 25) < longest:
            self.findings.warn(
                "max_len",
                f"{stepwise.locate('max_len')}: the decoder stops after {stepwise.get('max_len', 25)} characters, but "
                f"labels may have {longest}. Set it to {longest}.",
            )
        nearest_size = getattr(model, "nearest_input_size", lambda height, width: (height, width))
        defaults = borrowed_defaults(self.network["height"], for_testing_only) if self.network else None
        return plan_recognition(self.config, nearest_size, for_testing_only, self.findings, defaults)

    def label_check(self, model: nn.Module, pipeline: Pipeline) -> LabelCheck:
        has_frames = isinstance(model, Recogniser) and self.codec.has_frames
        return TextCheck(self.codec, model if has_frames else None, pipeline, self.config, self.findings)

    def review_training_data(self, samples: Samples, training: Pipeline, evaluation: Pipeline) -> None:
        warn_of_misreading(samples, "text", self.findings)
        if "TurnTallText" not in dict(training.operations) and (share := share_of_vertical_text(samples)) > 0.2:
            self.findings.warn(
                "vertical_text",
                f"{share:.0%} of the training crops are taller than wide, like vertical text, and resizing squeezes "
                "them flat. To rotate them, put TurnTallText first in the transforms.",
            )

    def label_encoder(self) -> TextCodec:
        return self.codec

    def forward(self, model: nn.Module, inputs: Tensor, targets: Any) -> Any:
        return self.codec.forward(model, inputs, targets)

    def criterion(self, samples: Samples | None) -> Criterion:
        known = LOSSES | {f"{self.codec.scheme}Loss": self.codec.loss}
        return construct(find(self.config["Loss"], known, "loss"), self.config["Loss"])

    def score_batch(self, output: Mapping[str, Any]) -> dict[str, float]:
        readings, references = self.codec.decode_step(output["y_pred"], output["y"])
        metric = self._text_scores
        scores = metric.combine([metric.summarise(_texts(readings), references)])
        return {name: scores[name] for name in ("acc", "norm_edit_dis")}

    def infer(self, model: nn.Module, inputs: Tensor, targets: Any) -> Outputs:
        return self.codec.infer(model, inputs, targets)

    def metric(self, is_validation: bool) -> RecognitionScores:
        return RecognitionScores(self._read, self._text_scores)

    def are_right(self, outputs: Outputs, labels: Sequence[str]) -> list[bool]:
        return [
            text == self.truth(label) for text, label in zip(_texts(self.predictions(outputs)), labels, strict=True)
        ]

    def _read(self, outputs: Outputs, targets: Any, labels: Sequence[str]) -> Reading:
        heads = [(_texts(self.predictions(outputs)), [self.codec.reference(label) for label in labels])]
        if (guide := self.codec.guide) and "guide" in outputs:
            heads.append((_texts(guide.decode(outputs["guide"])), [guide.reference(label) for label in labels]))
        return Reading(heads, self.codec.loss_terms(self._evaluation_loss, outputs, targets))

    def predictions(self, outputs: Outputs) -> list[Prediction]:
        probabilities, constraint = outputs["probabilities"], self._built_constraint()
        if constraint:  # a softmax rounds to 0 what may yet be the only thing allowed
            probabilities = probabilities.float().clamp(min=torch.finfo(torch.float32).tiny)
        if self._is_forbidden is not None:
            probabilities = probabilities.masked_fill(self._is_forbidden.to(probabilities.device), 0)
        if self._own_decoding is not None:
            return [Prediction(text, confidence) for text, confidence in self._own_decoding(probabilities)]
        if self._language_model and not constraint:
            return self._language_model.decode(cast("CTCCodec", self.codec), probabilities)
        return (constraint or self.codec).decode(probabilities)

    def tempered(self, outputs: Any, temperature: float) -> Any:
        if isinstance(outputs, Mapping):
            return {**outputs, "probabilities": self.tempered(outputs["probabilities"], temperature)}
        return (outputs.clamp(min=torch.finfo(torch.float32).tiny).log() / temperature).softmax(dim=-1)

    def details(self, outputs: Outputs, targets: Any) -> list[dict[str, Any]]:
        rows = []
        for index, reading in enumerate(self.predictions(outputs)):
            own = [{key: each[index : index + 1] for key, each in batch.items()} for batch in (outputs, targets)]
            terms = self.codec.loss_terms(self._evaluation_loss, *own)
            has_loss = terms and all(count for _, count in terms)
            rows.append(
                {
                    "loss": sum(total / count for total, count in terms) if has_loss else None,
                    "min_confidence": reading.min_confidence,
                    "character_confidences": " ".join(f"{confidence:.4f}" for _, confidence in reading.characters),
                }
            )
        return rows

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

    def score_results(self, samples: Sequence[SampleResult]) -> dict[str, Any]:
        labels, metric = [sample.truth for sample in samples], self._text_scores
        references = [self.codec.reference(label) for label in labels]
        return metric.combine([metric.summarise([sample.prediction for sample in samples], references, labels)])

    def truth(self, label: str) -> str:
        return self.codec.normalised(label)

    def analyse(self, samples: Sequence[SampleResult]) -> Analysis:
        from .analysis import TextAnalysis  # matplotlib is slow to import

        normalise = self._text_scores.normalise
        compared = [(normalise(self.codec.reference(each.truth)), normalise(each.prediction)) for each in samples]
        return TextAnalysis(samples, compared, self.codec.lower_case)

    def embed(self, model: nn.Module, inputs: Tensor) -> Tensor:
        return pooled(model.get_submodule("encoder")(inputs))

    def plan_export(self, model: nn.Module, pipeline: Pipeline) -> ExportPlan:
        assert isinstance(model, Recogniser)
        if getattr(model.without_guide().decoder, "needs_targets", False):
            raise UserError(
                f"{type(model.decoder).__name__} cannot be exported: it writes one character at a time, in a loop "
                "whose length depends on the image. Use 'ignite-cls predict', or train a CTC decoder."
            )
        _, height, width = pipeline.input_shape
        candidates = (width * 3 // 4 // 8 * 8, 2 * width + 8)
        widths = [other for other in candidates if other and model.nearest_input_size(height, other) == (height, other)]
        free_inputs = {3: "width"} if widths else {}
        if isinstance(pipeline.text_resize, RatioResize):
            free_inputs[2] = "height"
        return ExportPlan("probabilities", free_inputs, {1: "frames"} if widths else {}, widths)

    def export_target(self, name: str, model: nn.Module, pipeline: Pipeline) -> ExportTarget:
        if not self.codec.has_frames or self._own_decoding:
            raise UserError("RapidOCR decodes plain CTC, and this model's outputs are read in another way.")
        if self.calibration.min_confidence is not None:
            limit = f"{self.calibration.min_confidence:.4f}"
            self.findings.warn(
                "abstention", f"RapidOCR abstains by its own setting. Set its Global.text_score to {limit}."
            )
        if self._allowed or self._language_model:
            message = "RapidOCR decodes by itself, without this model's pattern, lexicon or language model."
            self.findings.warn("constraint", message)
        if self.codec.reverse_readings:
            self.findings.warn(
                "right_to_left", "RapidOCR will give this model's readings from left to right, as they are on the page."
            )
        return RapidOcrTarget(model, pipeline, self.labels)

    def exported_output(self, outputs: Outputs) -> Tensor:
        return outputs["probabilities"]


def _texts(readings: Sequence[Prediction]) -> list[str]:
    return [reading.text for reading in readings]

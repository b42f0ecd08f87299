"""The recognition task."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, cast

import torch
from torch import Tensor, nn

from ...config.components import construct, find, is_import_path
from ...config.schema import LABEL_KEYS, Config
from ...config.section import Section
from ...data.label_signs import report_misreading
from ...data.pipeline import Pipeline
from ...data.readers.dictionary import ENGLISH_DICTIONARY, read_dictionary
from ...data.samples import Samples
from ...data.screening import LabelCheck
from ...errors import UserError
from ...handlers.metrics.text_scores import TextScores
from ...images.text_resize import RatioResize
from ...inference.results import Prediction
from ...inference.text.language_model import LanguageModel
from ...inference.text.lookalikes import keep_scripts_apart
from ...inference.text.ngrams import distinct_texts
from ...inference.text.postprocessing import TextPostprocessor
from ...inference.text.spelling import composed_dictionary
from ...inference.text.voting import VotingEnsemble
from ...models.recognition.graph_recogniser import GraphRecogniser
from ...models.recognition.recogniser import Recogniser
from ...support.findings import Findings
from ...support.stock_files import where_published
from ...support.text_files import missing_path, user_path
from ..base import Criterion, Task
from ..export_plan import ExportPlan, ExportTarget
from ..metric_section import metric_options
from ..planning import Plan
from ..results import Analysis, SampleResult
from .borrowed import borrowed_defaults, leaves_network_to_weights, settle_borrowed_network
from .codec import CODECS, CTCCodec, Outputs, TextCodec
from .declarations import check_components, check_post_process, declared_codec, declared_loss, label_operations
from .losses import LOSSES
from .plan import plan_recognition
from .rapidocr import RapidOcrTarget
from .scores import GUIDE_SCORES, SCORES, Reading, RecognitionScores, ScoreOptions
from .scoring import TextScoring
from .screening import TextCheck, share_of_vertical_text
from .scripts import characters_of, characters_to_train


def _asks_to_reverse(is_reverse: bool = False, gtc_label_encode: Section | None = None) -> bool:
    """Takes the keys of a label op besides the dictionary's."""
    return is_reverse


class Recognition(Task):
    kind = "recognition"
    leading_rows = 1
    unused_settings = ("class_list_path", "tag_separator")
    evaluation_sections: ClassVar[tuple[str, ...]] = ("Metric", "Loss")
    ensemble = VotingEnsemble
    metric_names: tuple[str, ...] = ("RecMetric", "RecGTCMetric")
    feature_layer = "encoder"
    postprocessor: TextPostprocessor
    scoring: TextScoring
    _trained_outputs: int | None = None
    _new_postprocessor, _new_scoring = TextPostprocessor, TextScoring

    def __init__(self, config: Config, findings: Findings, stored: Mapping[str, Any] | None = None) -> None:
        super().__init__(config, findings)
        self.options: ScoreOptions = metric_options(config["Metric"], ScoreOptions, self.metric_names)
        self._decoder, self._is_trained, self._is_resumed = config["Architecture"]["Decoder"], bool(stored), False
        codec = self._stored_codec(stored) if stored else self._new_codec()
        # Evaluation reports the codec's own loss even when training uses an imported one, so it needs no such code.
        trains_on_it = config["Loss"]["name"] == f"{codec.scheme}Loss"
        self._evaluation_loss = construct(codec.loss, config["Loss"] if trains_on_it else Section())
        self._set_codec(codec, stored or {})
        self.score_names = SCORES + (GUIDE_SCORES if codec.guide else ())
        if not stored:
            self._constrain_by_config()
        elif (weight := self._language_model_weight()) is not None:
            if weight and not self.postprocessor.language_model:
                raise config["PostProcess"].error("training learns it, and these weights have none.", "language_model")
            self.postprocessor.weigh_language_model(weight)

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

    def _constrain_by_config(self) -> None:
        named = check_post_process(self.config, type(self.codec))
        if named.keys() & {"pattern", "lexicon"}:
            self.postprocessor.constrain(named.get("pattern"), named.get("lexicon"))

    def _set_codec(self, codec: TextCodec, stored: Mapping[str, Any] | None = None) -> None:
        """Without ``stored``, the present pattern, lexicon and language model stay."""
        stored, section = self.postprocessor.describe() if stored is None else stored, self.config["PostProcess"]
        self.codec, self.labels = codec, codec.labels
        self.postprocessor = self._new_postprocessor(codec, stored, self.config.settings.encoding)
        self._text_scores = TextScores(**vars(self.options), normal_form=codec.normal_form)
        self.scoring = self._new_scoring(self.postprocessor, codec, self._text_scores, self._evaluation_loss)
        if is_import_path(str(section.get("name"))):
            decoding = construct(find(section, {}, "post-processor"), section, {"characters": self.labels})
            self.postprocessor.own_decoding = lambda probabilities: decoding(torch.as_tensor(probabilities))

    def inherit_from(self, checkpoint: Mapping[str, Any], is_resumed: bool = False) -> None:
        super().inherit_from(checkpoint, is_resumed)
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
        if self.pretrained_labels is None and (path := self.config.settings.pretrained_dict_path):
            settings = vars(self.config.settings) | (checkpoint.get("config") or {}).get("Global", {})
            entries = read_dictionary(path, settings["use_space_char"], Findings(), self.config.settings.encoding)
            self.pretrained_labels = composed_dictionary(entries)
        if is_resumed:
            self._keep_rules_of(checkpoint["task"])
        elif self._is_trained:  # a config that names a trained model outranks what is stored with it
            self._constrain_by_config()

    def _keep_rules_of(self, stored: Mapping[str, Any]) -> None:
        """Those with which a resumed run began."""
        self.postprocessor.one_script_a_word = bool(stored.get("one_script_a_word"))
        if learnt := stored.get("language_model"):
            self.postprocessor.language_model, self._is_resumed = LanguageModel(learnt), True
        if stored.get("kind") == self.kind and not stored["codec"].get("normal_form"):
            is_same = composed_dictionary(stored["labels"]) == self.labels
            labels = list(stored["labels"]) if is_same else self.labels
            self._set_codec(replace(self.codec, labels=labels, bidi=False, normal_form=None))

    @property
    def _learns_labels(self) -> bool:
        return self.network is not None and not (self._is_trained or self.config.settings.character_dict_path)

    def learn_labels(self, samples: Samples) -> None:
        if self._learns_labels:
            used = characters_of(samples.labels(), self.codec.bidi)
            first = characters_to_train(self.labels, used)
            self._set_codec(replace(self.codec, labels=list(dict.fromkeys([*first, *self.labels]))))
            self._trained_outputs = self.leading_rows + len(first)
            if not self.findings.has_begun:
                texts = [samples.label(sample) for sample in samples.spread(2000)]
                self.postprocessor.one_script_a_word = keep_scripts_apart(texts, self.codec.characters)
        if (weight := self._language_model_weight()) and not self._is_resumed:
            texts = distinct_texts(map(cast("CTCCodec", self.codec).on_page, set(samples.labels())))
            self.postprocessor.language_model = LanguageModel.learnt(texts, weight)

    def build_model(self, num_outputs: int) -> nn.Module:
        model = super().build_model(num_outputs)
        if isinstance(model, GraphRecogniser):
            model.decoder.trained_outputs = self._trained_outputs
        return model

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

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"codec": self.codec.describe()} | self.postprocessor.describe()

    def source_options(self) -> dict[str, Any]:
        return {
            # A borrowed dictionary has thousands of characters, for most of which there is no font.
            "alphabet": [label for label in self.labels if label.isascii()] if self._learns_labels else self.labels,
            "can_encode": lambda text: self.codec.characters.issuperset(self.codec.spelt(text)),
            "text_version": 2 if self.codec.normal_form else 1,
            "max_text_length": self.codec.max_length,
        }

    def plan(self, model: nn.Module, samples: Samples | None, for_testing_only: bool) -> Plan:
        self.postprocessor.constraint()  # so that it is refused before the first step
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

    def label_check(self, model: nn.Module | None, pipeline: Pipeline | None) -> LabelCheck:
        if pipeline is None:
            return LabelCheck()
        has_frames = isinstance(model, Recogniser) and self.codec.has_frames
        return TextCheck(self.codec, model if has_frames else None, pipeline, self.config, self.findings)

    def review_training_data(self, samples: Samples, training: Pipeline, evaluation: Pipeline) -> None:
        report_misreading(samples, "text", self.findings, self.config.settings.trust_labels)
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
        with ExitStack() as hooks:
            # A decoder that reads its own output must not be led on by a character that it may not write.
            if self.postprocessor.is_forbidden is not None:
                mask = torch.from_numpy(self.postprocessor.is_forbidden).to(inputs.device)
                for layer in (layer for name, layer in model.named_modules() if name.endswith("tgt_word_prj")):
                    hooks.enter_context(
                        layer.register_forward_hook(lambda _, __, out: out.masked_fill(mask, -torch.inf))
                    )
            return self.codec.infer(model, inputs, targets)

    def metric(self, is_validation: bool) -> RecognitionScores:
        return RecognitionScores(self._read, self._text_scores)

    def _read(self, outputs: Outputs, targets: Any, labels: Sequence[str]) -> Reading:
        heads = [(_texts(self.predictions(outputs)), [self.codec.reference(label) for label in labels])]
        if (guide := self.codec.guide) and "guide" in outputs:
            heads.append((_texts(guide.decode(outputs["guide"])), [guide.reference(label) for label in labels]))
        return Reading(heads, self.codec.loss_terms(self._evaluation_loss, outputs, targets))

    def analyse(self, samples: Sequence[SampleResult]) -> Analysis:
        from .analysis import TextAnalysis  # matplotlib is slow to import

        normalise = self._text_scores.normalise
        compared = [(normalise(self.codec.reference(each.truth)), normalise(each.prediction)) for each in samples]
        return TextAnalysis(samples, compared, self.codec.lower_case)

    def plan_export(self, model: nn.Module, pipeline: Pipeline) -> ExportPlan:
        assert isinstance(model, Recogniser)
        if getattr(model.without_guide().decoder, "needs_targets", False):
            raise UserError(
                f"{type(model.decoder).__name__} cannot be exported: it writes one character at a time, in a loop "
                "whose length depends on the image. Use 'ignite-cls predict', or train a CTC decoder."
            )
        if learnt := self.postprocessor.language_model:
            self.postprocessor.language_model = learnt.without_rare_runs()
        _, height, width = pipeline.input_shape
        candidates = (width * 3 // 4 // 8 * 8, 2 * width + 8)
        widths = [other for other in candidates if other and model.nearest_input_size(height, other) == (height, other)]
        free_inputs = {3: "width"} if widths else {}
        if isinstance(pipeline.text_resize, RatioResize):
            free_inputs[2] = "height"
        targets = {"rapidocr": partial(self._for_rapidocr, pipeline)}
        return ExportPlan("probabilities", free_inputs, {1: "frames"} if widths else {}, widths, targets)

    def _for_rapidocr(self, pipeline: Pipeline, model: nn.Module) -> ExportTarget:
        if not self.codec.has_frames or self.postprocessor.own_decoding:
            raise UserError("RapidOCR decodes plain CTC, and this model's outputs are read in another way.")
        if self.calibration.min_confidence is not None:
            limit = f"{self.calibration.min_confidence:.4f}"
            self.findings.warn(
                "abstention", f"RapidOCR abstains by its own setting. Set its Global.text_score to {limit}."
            )
        if self.postprocessor.describe():
            message = "RapidOCR decodes by itself, without this model's pattern, lexicon or rules of spelling."
            self.findings.warn("constraint", message)
        if self.codec.reverse_readings:
            self.findings.warn(
                "right_to_left", "RapidOCR will give this model's readings from left to right, as they are on the page."
            )
        return RapidOcrTarget(model, pipeline, self.codec)


def _texts(readings: Sequence[Prediction]) -> list[str]:
    return [reading.text for reading in readings]

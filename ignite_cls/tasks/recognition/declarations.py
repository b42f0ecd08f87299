"""What a decoder declares: its codec in ``label_codec``, and optionally its loss in ``default_loss``.

Each is a name or, for a decoder whose options decide, a function of those. A codec may also be given as its class.
"""

from __future__ import annotations

import inspect
from typing import Any

from ...config.components import construct, find, is_import_path
from ...config.schema import LABEL_KEYS, Config, operations_of
from ...config.section import Section
from ...data.transforms.catalogue import LABEL_OPERATIONS
from ...handlers.core.limits import require_range
from ...models.recognition.recogniser import DECODERS
from .codec import CODECS, CTCCodec, TextCodec

_POST_PROCESSES = {f"{scheme}LabelDecode": codec for scheme, codec in CODECS.items()}


def _declared(config: Section, attribute: str) -> Any:
    section = config["Architecture"]["Decoder"]
    value = getattr(find(section, DECODERS, "decoder"), attribute, None)
    return value(section) if inspect.isroutine(value) else value


def declared_codec(config: Section) -> type[TextCodec]:
    """For a decoder that declares none, the post-processor's name tells, or else it is CTC."""
    declared = _declared(config, "label_codec")
    if declared is None:
        return _POST_PROCESSES.get(config["PostProcess"].get("name"), CTCCodec)
    if isinstance(declared, str):
        return find(config["Architecture"]["Decoder"], CODECS, "codec", name=declared)
    return declared


def declared_loss(config: Section) -> str:
    return _declared(config, "default_loss") or f"{declared_codec(config).scheme}Loss"


def label_operations(config: Config) -> list[tuple[str, Section]]:
    datasets = (config.train.dataset, config.eval.dataset)
    return [entry for dataset in datasets for entry in operations_of(dataset) if entry[0] in LABEL_OPERATIONS]


def check_post_process(config: Config, codec: type[TextCodec]) -> dict[str, Any]:
    """Gives the ``pattern``, the ``lexicon`` and the ``language_model`` that it names."""
    section = config["PostProcess"]
    if is_import_path(str(section["name"])):
        return {}
    find(section, _POST_PROCESSES | {f"{codec.scheme}LabelDecode": codec}, "post-processor")
    return construct(_post_process_options, section, ignored=("name", *LABEL_KEYS))


def check_components(config: Config, codec: type[TextCodec]) -> None:
    """Raise if the config names another codec's post-processor, loss or label op."""
    check_post_process(config, codec)
    post_process, decoder = config["PostProcess"], config["Architecture"]["Decoder"]["name"]
    fitting = {
        other + role: codec.scheme + role
        for other in CODECS.keys() - {codec.scheme}
        for role in ("LabelDecode", "LabelEncode", "Loss")
    }
    named = [(str(section["name"]), section) for section in (post_process, config["Loss"])]
    for name, section in named + label_operations(config):
        if name in fitting and name != declared_loss(config):
            raise section.error(f"{name} does not go with this {decoder}. Use {fitting[name]}, or leave it out.")


def _post_process_options(
    gtc_label_decode: Section | None = None,
    only_gtc: bool = False,
    with_ratio: bool = False,
    pattern: str | None = None,
    lexicon: str | None = None,
    language_model: float | None = None,
) -> dict[str, Any]:
    """A post-processor's keys besides the dictionary's. The first three are OpenOCR's, and have no effect."""
    require_range(0, 2, language_model=language_model)
    if language_model and (pattern or lexicon):
        raise ValueError("a pattern or a lexicon takes the place of language_model. Remove one")
    named = {"pattern": pattern, "lexicon": lexicon, "language_model": language_model}
    return {key: value for key, value in named.items() if value is not None}

"""Find the weights that a config starts from."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ..config.section import Section
from ..errors import UserError
from ..formats.pp_ocr import published_file
from ..inference.onnx_session import Session
from ..support.stock_files import where_published
from ..support.text_files import user_path
from .classifiers import published_weights
from .feature_stack import NAME
from .recognition.pp_ocr import from_onnx, from_transformers
from .stack_starts import stack_weights
from .weights import read_checkpoint


@dataclass(frozen=True)
class Pretrained:
    origin: str
    checkpoint: dict[str, Any]


def pretrained_source(architecture: Section, settings: Section | None = None) -> Pretrained | None:
    """``Global.checkpoints``, then ``Global.pretrained_model``, then ``Architecture.pretrained``."""
    places = [(settings, "checkpoints"), (settings, "pretrained_model"), (architecture, "pretrained")]
    for section, key in places:
        if section is None or not section.get(key):
            continue
        if section[key] is True and architecture.get("name") == NAME:
            return Pretrained("the members' starts", {"state_dict": stack_weights(architecture)})
        if section[key] is True:
            weights = published_weights(architecture)
            return Pretrained(architecture["name"], {"state_dict": weights})
        try:
            return Pretrained(
                str(section[key]), _read(section, key, (settings or Section()).get("pretrained_dict_path"))
            )
        except UserError as error:
            hint = "" if user_path(str(section[key])).exists() else where_published(str(section[key]))
            raise section.error(f"{error}{hint}", key) from None
    return None


def _read(section: Section, key: str, dictionary: str | None) -> dict[str, Any]:
    name = str(section[key])
    if name.startswith("hf:"):
        if not section.trusts(key):
            raise UserError("this would fetch a model. If you trust the file, pass --trust-code.")
        return from_transformers(name)
    if (file := published_file(user_path(name))).suffix == ".onnx":
        return from_onnx(file, Session(file), dictionary)
    return read_checkpoint(name)

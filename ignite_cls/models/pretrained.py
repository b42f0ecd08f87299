"""Find the weights that a config starts from."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ..config.section import Section
from ..errors import UserError
from .classifiers import published_weights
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
        if section[key] is True:
            return Pretrained(architecture["name"], {"state_dict": published_weights(architecture)})
        try:
            return Pretrained(str(section[key]), read_checkpoint(str(section[key])))
        except UserError as error:
            raise section.error(str(error), key) from None
    return None

"""The files in which PaddleOCR's recognisers are published, and what they expect."""

from __future__ import annotations

import os
import re
import unicodedata
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from ..errors import UserError, first_line
from ..support.text_files import read_lines, whole_text

USUAL_HEIGHT = 48
_PADDED_WIDTH = 320
_LONGEST_TEXT, _LETTERS_OF_A_SCRIPT = 1000, 20


def published_file(path: Path) -> Path:
    """Its makers publish a model as a folder with ``inference.onnx`` and ``inference.yml``. Any other path stays."""
    return path / "inference.onnx" if os.path.isfile(path / "inference.onnx") else path


def _published_settings(path: Path) -> tuple[list[str] | None, int | None]:
    """The dictionary and the input's height, from an ``inference.yml`` beside the model."""
    file = path.with_name("inference.yml")
    if not file.is_file():
        return None, None
    try:
        # Every value stays text: a dictionary has '0', '~' and 'y'.
        loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
        settings = yaml.load(whole_text(file.read_bytes(), file), loader)
        characters = settings["PostProcess"]["character_dict"]
        operations = (settings.get("PreProcess") or {}).get("transform_ops") or ()
        heights = [int(each["RecResizeImg"]["image_shape"][1]) for each in operations if "RecResizeImg" in each]
        if not isinstance(characters, list) or not all(isinstance(each, str) for each in characters):
            raise TypeError("character_dict is no list of characters")
    except (yaml.YAMLError, LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise UserError(f"{file} is not a PP-OCR recogniser's ({first_line(error)}). Download it again.") from None
    return characters, next(iter(heights), None)


def labels_of(path: Path, metadata: Mapping[str, str], outputs: int, dictionary: str | None = None) -> list[str]:
    """The classes after the blank: the dictionary's lines, and a space if the model has one more."""
    beside = path.with_suffix(".txt")
    if dictionary or ("character" not in metadata and beside.is_file()):
        source = dictionary or str(beside)
        lines = list(read_lines(source, what="The dictionary"))
    elif "character" in metadata:
        source, lines = "its metadata", re.split("\r?\n", metadata["character"].rstrip("\r\n"))
    elif published := _published_settings(path)[0]:
        source, lines = "inference.yml", published
    else:
        raise UserError(
            f"{path} has no labels or preprocessing. Make it with 'ignite-cls export'. "
            f"If it is a PP-OCR recogniser, put its dictionary beside it, as {beside.name}."
        )
    if outputs - len(lines) not in (1, 2):
        raise UserError(f"{path} has {outputs:,} outputs, but {source} has {len(lines):,} characters. Correct that.")
    return [*lines, " "][: outputs - 1]


def height_of(path: Path, input_shape: list[Any]) -> int:
    """Many files leave it open."""
    is_fixed = len(input_shape) == 4 and isinstance(input_shape[2], int) and input_shape[2] > 0
    return input_shape[2] if is_fixed else (path.stem == "inference" and _published_settings(path)[1]) or USUAL_HEIGHT


def published_transforms(height: int) -> list[dict[str, Any]]:
    """As PaddleOCR and RapidOCR feed a crop."""
    resize = {"RecDynamicResize": {"image_shape": [height, _PADDED_WIDTH]}}
    return [{"Decode": {"img_mode": "BGR", "background": 255}}, resize, {"Normalize": {"mean": [0.5], "std": [0.5]}}]


def describe_task(labels: list[str]) -> dict[str, Any]:
    codec = {"scheme": "CTC", "max_length": _LONGEST_TEXT, "normal_form": "NFC"}
    # The models for Arabic give its letters as they stand on the page, and their makers' code turns them round.
    if sum(unicodedata.bidirectional(label[:1] or " ") in ("R", "AL") for label in labels) >= _LETTERS_OF_A_SCRIPT:
        codec |= dict.fromkeys(("reverse_labels", "reverse_readings", "exact_reversal", "bidi"), True)
    return {"kind": "recognition", "labels": labels, "codec": codec}

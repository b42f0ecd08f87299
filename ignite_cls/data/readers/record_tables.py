"""Label files of records: JSON Lines, a JSON document, and CVAT's XML."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from typing import Any
from xml.etree import ElementTree

from ...errors import UserError
from .table import ABSENT, MalformedRow, Rows, Table
from .text_table import IMAGE_NAME, without_comments

_RECORDS_TO_INSPECT = 1000
_MOST_DEPTH = 8

Records = Iterator[tuple[int, Any]]


class RecordTable(Table):
    """A nested key is a column such as ``data.image``. Where it has several values, they are a list in JSON."""

    def __init__(self, title: str, records: Callable[[], Records]) -> None:
        self.title, self._records = title, records
        first = (record for _, record in islice(records(), _RECORDS_TO_INSPECT) if isinstance(record, dict))
        self.headings = list(dict.fromkeys(key for record in first for key in flattened(record)))
        if not self.headings:
            raise UserError(
                f"{title}:1: it holds no JSON objects. Give a list of them, or JSON Lines with one on each line, "
                'such as {"filename": "a.jpg", "text": "hello"}.'
            )

    def rows(self, rest_from: int | None = None) -> Rows:
        for number, record in self._records():
            if isinstance(record, dict):
                fields = flattened(record)
                yield number, [fields.get(heading, ABSENT) for heading in self.headings]
            else:
                yield number, record if isinstance(record, MalformedRow) else MalformedRow("it is not a JSON object")


def flattened(record: Mapping[str, Any]) -> dict[str, str]:
    found: dict[str, list[str]] = {}

    def collect(key: str, value: Any, depth: int) -> None:
        if isinstance(value, dict | list) and depth > _MOST_DEPTH:
            return
        if isinstance(value, dict):
            for name, item in value.items():
                collect(f"{key}.{name}" if key else name, item, depth + 1)
        elif isinstance(value, list):
            for item in value or [""] * (depth == 1):  # an image may have no tags
                collect(key, item, depth + 1)
        elif value is not None:
            found.setdefault(key, []).append(str(value))

    collect("", record, 0)
    return {key: items[0] if len(items) == 1 else json.dumps(items, ensure_ascii=False) for key, items in found.items()}


def parse_json(text: str) -> Any:
    """Numbers stay as they were written: 1.50 is a label, not 1.5."""
    return json.loads(text.lstrip("\ufeff"), parse_int=str, parse_float=str)


def json_lines(lines: Iterator[str]) -> Records:
    for number, line in without_comments(lines):
        try:
            yield number, parse_json(line)
        except (ValueError, RecursionError):
            yield number, MalformedRow("it is not valid JSON")


def json_records(document: Any) -> list[Any]:
    """Of a list, of COCO's layout, of a mapping from image to label, or of the longest list in a mapping."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else []
    if all(isinstance(document.get(key), list) for key in ("images", "annotations")):
        return _coco_records(document)
    if isinstance(classes := document.get("classes"), list) and isinstance(document.get("labels"), dict):  # FiftyOne's
        names = {str(index): name for index, name in enumerate(classes)}
        return [{"file": name, "label": names.get(str(x), x)} for name, x in document["labels"].items()]
    lists = [value for value in document.values() if isinstance(value, list) and value and isinstance(value[0], dict)]
    if lists and not any(IMAGE_NAME.search(key) for key in document):
        return max(lists, key=len)
    if any(IMAGE_NAME.search(value) for value in document.values() if isinstance(value, str)):
        return [document]  # JSON Lines of one line
    return [{"file": name} | (v if isinstance(v, dict) else {"label": v}) for name, v in document.items()]


def _coco_records(document: dict[str, Any]) -> list[Any]:
    names = {category.get("id"): category.get("name") for category in document.get("categories", ())}
    labels: dict[Any, dict[Any, None]] = {}
    for note in document["annotations"]:
        labels.setdefault(note.get("image_id"), {})[names.get(note.get("category_id"), note.get("category_id"))] = None
    return [
        {"file_name": image.get("file_name"), "category": list(labels.get(image.get("id"), ()))}
        for image in document["images"]
    ]


def cvat_records(title: str, content: bytes) -> list[Any]:
    """Each image with the labels of its tags."""
    try:
        images = ElementTree.fromstring(content).findall("image")
    except ElementTree.ParseError as error:
        raise UserError(f"{title}: not valid XML ({error}). Export it again.") from None
    if not any(image.find("tag") is not None for image in images):
        raise UserError(f"{title} has no images with tags, as CVAT exports them. Give the labels as CSV.")
    return [{"name": image.get("name"), "label": [tag.get("label") for tag in image.iter("tag")]} for image in images]

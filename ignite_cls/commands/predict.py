"""Give the class or the text, and the confidence, of images."""

from __future__ import annotations

import argparse
import logging
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..errors import UserError, one_line
from ..support.csv_output import PREDICT_HEADER, row_writer
from .options import add_constraints, add_json, add_overrides, add_trust, constraint_options, positive, print_json

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a .pth or .onnx file; more after it make an ensemble")
    parser.add_argument("inputs", nargs="+", metavar="INPUT", help="image files, folders or glob patterns")
    formats = parser.add_mutually_exclusive_group()
    add_json(formats)
    formats.add_argument("--csv", action="store_true", help="print CSV")
    parser.add_argument("--top-k", type=positive, default=0, metavar="K", help="also list the K most probable classes")
    parser.add_argument("--allowed-characters", metavar="TEXT", help="let a recogniser write only these")
    parser.add_argument("--flip", action="store_true", help="average each image with its mirror image")
    parser.add_argument("--batch-size", type=positive, default=32, metavar="N")
    add_constraints(parser)
    add_trust(parser)
    add_overrides(parser)


def run(arguments: argparse.Namespace) -> None:
    from ..deployment.predictor import Predictor
    from ..handlers.progress import progress_bar

    models, inputs = [arguments.model], list(arguments.inputs)
    while inputs and Path(inputs[0]).suffix in (".pth", ".onnx"):
        models.append(inputs.pop(0))
    options = ("batch_size", "top_k", "allowed_characters", "flip", "trust_code", "overrides")
    predictor = Predictor(
        models, **{name: getattr(arguments, name) for name in options}, **constraint_options(arguments)
    )
    show: Callable[[Any], Any] = _print_object if arguments.json else _print_row
    if arguments.csv:
        show = _csv_printer(arguments.top_k, [*predictor._task.prediction_fields, *["rotation"] * arguments.rotations])
    answered = failed = 0
    with progress_bar(None, "predict", "image") as bar:
        for result in predictor.predict(inputs):
            if result.error:
                logger.warning("%s: %s.", one_line(result.path), result.error)
            answered, failed = answered + (not result.error), failed + bool(result.error)
            if sys.stdout.isatty():
                bar.clear()
            show(result)
            bar.update()
    if not answered:
        raise UserError(
            "No image could be read." if failed else f"There is no image in {', '.join(inputs) or 'the command'}."
        )
    if failed:
        logger.warning("%d of %d images could not be read.", failed, answered + failed)


def _print_object(result: Any) -> None:
    record = {"path": result.path, "prediction": result.prediction, "confidence": _number(result.confidence)}
    for key, name in (("top_k", "label"), ("characters", "character")):
        if entries := getattr(result, key):
            record[key] = [{name: entry, "confidence": _number(confidence)} for entry, confidence in entries]
    for character, columns in zip(record.get("characters", ()), result.columns, strict=False):
        character["columns"] = list(columns)
    if result.characters:
        record["min_confidence"] = _number(result.min_confidence)
    if result.rotation is not None:
        record["rotation"] = result.rotation
    print_json(record | ({"error": result.error} if result.error else {}))


def _number(confidence: float | None) -> float | None:
    return confidence if confidence == confidence else None


def _csv_printer(top_k: int, fields: list[str]) -> Callable[[Any], Any]:
    write = row_writer(sys.stdout)
    ranks = (f"{column}_{rank}" for rank in range(1, top_k + 1) for column in ("label", "confidence"))
    write((*PREDICT_HEADER, *fields, *ranks))
    return lambda r: write(
        (
            r.path,
            r.prediction,
            r.confidence,
            r.error,
            *(getattr(r, name) for name in fields),
            *(cell for entry in r.top_k for cell in entry),
        )
    )


def _print_row(result: Any) -> None:
    if not result.error:
        confidence = "     -" if result.confidence is None else f"{result.confidence:.4f}"
        others = "".join(f"  {label} {probability:.4f}" for label, probability in result.top_k)
        if result.characters:
            others += f"  weakest {result.min_confidence:.4f}"
        if result.rotation is not None:
            others += f"  rotation {result.rotation}"
        print(one_line(f"{confidence}  {result.prediction:<20}  {result.path}{others}"))

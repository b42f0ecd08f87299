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
    parser.add_argument(
        "--min-confidence", type=float, metavar="P", help="give no answer under this; --csv leaves such images out"
    )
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
    options = ("batch_size", "top_k", "allowed_characters", "flip", "min_confidence", "trust_code", "overrides")
    predictor = Predictor(
        models, **{name: getattr(arguments, name) for name in options}, **constraint_options(arguments)
    )
    show: Callable[[Any], Any] = _print_object if arguments.json else _print_row
    if arguments.csv:
        task = predictor._task
        fields = [*task.prediction_fields, *["rotation"] * arguments.rotations]
        show = _csv_printer(arguments.top_k, fields, list(task.label_thresholds()))
    omits_abstentions = arguments.csv and arguments.min_confidence is not None
    answered = failed = abstained = 0
    with progress_bar(None, "predict", "image") as bar:
        for result in predictor.predict(inputs):
            if result.error:
                logger.warning("%s: %s.", one_line(result.path), result.error)
            answered, failed = answered + (not result.error), failed + bool(result.error)
            if sys.stdout.isatty():
                bar.clear()
            abstained += result.withheld is not None
            if result.withheld is None or not omits_abstentions:
                show(result)
            bar.update()
    if not answered:
        raise UserError(
            "No image could be read." if failed else f"There is no image in {', '.join(inputs) or 'the command'}."
        )
    if abstained:
        logger.info("%d of %d images got no answer, for too low a confidence.", abstained, answered)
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
    if result.thresholded:
        entries = (entry._replace(probability=_number(entry.probability)) for entry in result.thresholded)
        record["thresholded"] = [entry._asdict() for entry in entries]
    if result.withheld is not None:
        record["withheld"] = result.withheld
    print_json(record | ({"error": result.error} if result.error else {}))


def _number(confidence: float | None) -> float | None:
    return confidence if confidence == confidence else None


def _csv_printer(top_k: int, fields: list[str], thresholded: list[str]) -> Callable[[Any], None]:
    write = row_writer(sys.stdout)
    ranks = (f"{column}_{rank}" for rank in range(1, top_k + 1) for column in ("label", "confidence"))
    header = [*PREDICT_HEADER, *fields, *ranks]
    write((*header, *(f"{column}_{label}" for label in thresholded for column in ("p", "threshold"))))

    def show(result: Any) -> None:
        # With an error, the row is no sample when the table is read as a label file.
        error = result.error if result.withheld is None else "no answer: the confidence is too low"
        cells = [result.path, result.text, result.confidence, error, *(getattr(result, name) for name in fields)]
        cells += [cell for entry in result.top_k for cell in entry]
        if result.thresholded:
            cells += [None] * (len(header) - len(cells)) + [cell for _, *pair in result.thresholded for cell in pair]
        write(cells)

    return show


def _print_row(result: Any) -> None:
    if result.error:
        return
    confidence = "     -" if result.confidence is None else f"{result.confidence:.4f}"
    others = "".join(f"  {label} {probability:.4f}" for label, probability in result.top_k)
    if result.characters:
        others += f"  weakest {result.min_confidence:.4f}"
    if result.rotation is not None:
        others += f"  rotation {result.rotation}"
    for label, probability, threshold in result.thresholded:
        if probability >= threshold or len(result.thresholded) == 1:
            others += (
                f"  p({label}) {probability:.4f} {'>=' if probability >= threshold else '<'} threshold {threshold:.4f}"
            )
    answer = "(no answer)" if result.withheld is not None else "(none)" if result.prediction == [] else result.text
    print(one_line(f"{confidence}  {answer:<20}  {result.path}{others}"))

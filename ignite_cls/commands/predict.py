"""Give the class or the text, and the confidence, of images."""

from __future__ import annotations

import argparse
import io
import logging
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tqdm import tqdm

from ..errors import UserError, listed, one_line
from ..support.csv_output import PREDICT_HEADER, row_writer
from ..support.text_files import user_path
from .options import add_json, add_prediction, positive, prediction_options, print_json

if TYPE_CHECKING:
    from ..api.predictor import Predictor
    from ..inference.results import Prediction

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a .pth or .onnx file; more after it make an ensemble")
    parser.add_argument("inputs", nargs="+", metavar="INPUT", help="image files, folders or glob patterns")
    formats = parser.add_mutually_exclusive_group()
    add_json(formats)
    formats.add_argument("--csv", action="store_true", help="print CSV; --min-confidence then leaves images out")
    parser.add_argument("--heatmaps", metavar="DIR", help="draw each picture with the evidence for its class")
    parser.add_argument("--sort-into", metavar="DIR", help="copy the pictures into class folders, to be corrected")
    parser.add_argument("--label-next", type=positive, metavar="N", help="give only the N most worth labelling")
    add_prediction(parser)


def run(arguments: argparse.Namespace) -> None:
    from ..api.predictor import Predictor
    from ..inference.label_next import most_worth_labelling
    from ..inference.records import record_of

    models, inputs = [arguments.model], list(arguments.inputs)
    while inputs and Path(inputs[0]).suffix in (".pth", ".onnx"):
        models.append(inputs.pop(0))
    predictor = Predictor(models, features=bool(arguments.label_next), **prediction_options(arguments))
    files, counts = _Files(arguments, predictor, inputs), Counter[str]()
    show = _printer(arguments, predictor)
    results: Iterable[Prediction] = _counted(predictor.predict(inputs), counts)
    if arguments.label_next:
        results = most_worth_labelling((each for each in results if not each.error), arguments.label_next)
    leaves_out_the_unsure = arguments.csv and arguments.min_confidence is not None and not arguments.label_next
    for result in results:
        written = {} if result.error else files.write(result)
        if arguments.json:
            print_json(record_of(result) | written)
        elif result.withheld is None or not leaves_out_the_unsure:
            show(result)
    _report(counts, inputs)
    files.report()


def _counted(results: Iterable[Prediction], counts: Counter[str]) -> Iterator[Prediction]:
    with tqdm(desc="predict", unit="image", leave=False, disable=not sys.stderr.isatty()) as bar:
        for result in results:
            if result.error:
                logger.warning("%s: %s.", one_line(result.path), result.error)
            counts["failed" if result.error else "answered"] += 1
            counts.update(abstained=result.withheld is not None, unfamiliar=bool(result.unfamiliar))
            if sys.stdout.isatty():
                bar.clear()
            yield result
            bar.update()


def _report(counts: Counter[str], inputs: list[str]) -> None:
    answered, failed = counts["answered"], counts["failed"]
    if not answered:
        raise UserError(
            "No image could be read." if failed else f"There is no image in {', '.join(inputs) or 'the command'}."
        )
    if counts["abstained"]:
        logger.info("%d of %d images got no answer, for too low a confidence.", counts["abstained"], answered)
    if counts["unfamiliar"]:
        logger.info("%d of %d images are unlike the training pictures.", counts["unfamiliar"], answered)
    if failed:
        logger.warning("%d of %d images could not be read.", failed, answered + failed)


class _Files:
    """What ``--heatmaps`` and ``--sort-into`` write."""

    def __init__(self, arguments: argparse.Namespace, predictor: Predictor, inputs: list[str]) -> None:
        from ..inference.heatmaps import require_heatmaps
        from ..inference.postprocessing import ClassPostprocessor
        from ..inference.sorting import SURE_ENOUGH, Sorter

        self._predictor, self._copies = predictor, Counter[str]()
        self._heatmaps, self._sorted = (x and _out_folder(x, inputs) for x in (arguments.heatmaps, arguments.sort_into))
        if self._heatmaps:
            require_heatmaps(predictor.model)
        if self._sorted and not isinstance(predictor.model.postprocessor, ClassPostprocessor):
            raise UserError("--sort-into needs one class for each picture. Use --csv, which writes a label file.")
        abstains = arguments.min_confidence is not None or predictor.model.calibration.min_confidence is not None
        self._sorter = Sorter(self._sorted, 0 if abstains else SURE_ENOUGH) if self._sorted else None

    def write(self, result: Prediction) -> dict[str, Any]:
        """More entries for its record."""
        from ..inference.sorting import write_beside

        written: dict[str, Any] = {}
        if self._heatmaps:
            heatmap, content = self._predictor.heatmap(result.path, result), io.BytesIO()
            heatmap.drawn().save(content, "PNG", compress_level=1)
            file = write_beside(self._heatmaps / f"{Path(str(result.path)).stem}.png", content.getvalue())
            written |= {"heatmap": str(file), "peak": heatmap.peak}
        if self._sorter:
            file = self._sorter.copy(result)
            self._copies[file.parent.name] += 1
            written["copy"] = str(file)
        return written

    def report(self) -> None:
        if self._copies:
            counts = listed((f"{name} {count:,}" for name, count in sorted(self._copies.items())), 12)
            logger.info("Copied into %s: %s.", one_line(self._sorted), counts)


def _out_folder(name: str, inputs: list[str]) -> Path:
    folder = user_path(name)
    if folder.exists() and not folder.is_dir():
        raise UserError(f"{folder} is a file. Name a folder.")
    for entry in inputs:
        searched = user_path(entry.partition("**")[0])
        if searched.is_dir() and folder.resolve().is_relative_to(searched.resolve()):
            raise UserError(
                f"{folder} lies in {searched}, so its files would be read as inputs. Name a folder outside."
            )
    return folder


def _printer(arguments: argparse.Namespace, predictor: Predictor) -> Callable[[Any], None]:
    if not arguments.csv:
        return _print_row
    postprocessor, novelty = predictor.model.postprocessor, ["novelty", "unfamiliar"] * bool(predictor.model.novelty)
    fields = [*postprocessor.extra_fields, *["rotation"] * arguments.rotations, *novelty]
    return _csv_printer(arguments.top_k, fields, list(postprocessor.thresholds))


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
    if result.unfamiliar:
        others += f"  unfamiliar (novelty {result.novelty:.2f})"
    answer = "(no answer)" if result.withheld is not None else "(none)" if result.prediction == [] else result.text
    print(one_line(f"{confidence}  {answer:<20}  {result.path}{others}"))

"""Score a model file on labelled images (default: its own Eval data), or a config's pretrained weights."""

from __future__ import annotations

import argparse
import re
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

from ..errors import UserError, one_line
from ..support.csv_output import EVAL_HEADER, row_writer
from ..support.text_files import new_file
from .options import (
    add_config,
    add_constraints,
    add_force,
    add_json,
    add_layout,
    add_processes,
    add_trust,
    constraint_options,
    layout_options,
    print_json,
    target_of,
)

_NAMES_DATA = re.compile(r"Eval\.(dataset(?!\.transforms)|sets|split|fold)")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser, "MODEL|CONFIG", "a .pth or .onnx file, a run's folder, or a config that names weights")
    parser.add_argument(
        "data", nargs="*", default=[], metavar="DATA", help="folders, label files, LMDBs, zips, tars or parquet"
    )
    parser.add_argument("--each", action="store_true", help="score each LMDB below DATA as a set of its own")
    parser.add_argument(
        "--split",
        choices=("eval", "test"),
        default="eval",
        help="the config's section to score; test also picks DATA's test part",
    )
    parser.add_argument("--csv", metavar="FILE", help="write every sample's label and prediction")
    parser.add_argument("--details", action="store_true", help="add each sample's loss and probabilities to --csv")
    parser.add_argument("--detector", metavar="FILE", help="score whole pages, whose lines this PP-OCR file finds")
    add_constraints(parser)
    add_layout(parser)
    add_force(parser)
    add_json(parser)
    add_trust(parser)
    add_processes(parser)


def run(arguments: argparse.Namespace) -> None:
    target = target_of(arguments)
    if arguments.data and (clash := next((o for o in arguments.overrides if _NAMES_DATA.match(o)), None)):
        raise UserError(f"-o {clash}: {arguments.data[0]} is scored in place of that data. Give one of the two.")
    if (layout := layout_options(arguments)) and not arguments.data:
        raise UserError(f"--{next(iter(layout)).replace('_', '-')} says how to read DATA. Name DATA after the model.")
    if arguments.each and not arguments.data:
        raise UserError("--each takes a folder of LMDBs. Name it after the model.")
    if arguments.details and (arguments.rotations or not arguments.csv):
        raise UserError("--details adds columns to --csv FILE. Give that too, and no --rotations.")
    if arguments.detector:
        _score_pages(target, arguments, layout)
        return
    table = new_file(arguments.csv, arguments.force) if arguments.csv else None
    from ..experiment.loading import device_setting
    from ..runtime.launch import launch

    score = partial(_score, target, arguments, layout, table)
    launch(score, device_setting(target, arguments.overrides), arguments.nproc, log_to="stderr")


def _score_pages(target: str, arguments: argparse.Namespace, layout: dict[str, Any]) -> None:
    if arguments.csv or arguments.each or arguments.nproc > 1 or len(arguments.data) > 1:
        raise UserError("--detector scores one set in one process. Leave out --csv, --each, --nproc and further DATA.")
    from ..api.predictor import Predictor
    from ..evaluation.data import read_evaluation_data
    from ..evaluation.whole_pages import score_pages
    from ..experiment.loading import open_model
    from ..handlers.progress import format_values
    from ..pages.detection import TextDetector
    from ..pages.reader import PageReader

    options = {"trust_code": arguments.trust_code, "overrides": arguments.overrides} | constraint_options(arguments)
    reader, detector = PageReader(Predictor(target, **options)), TextDetector(arguments.detector)
    trained = open_model(target, arguments.overrides, arguments.trust_code, reads_data=True)
    evaluation = read_evaluation_data(trained, next(iter(arguments.data), None), arguments.split, **layout)
    scores = score_pages(evaluation.main_set.maker.samples, reader, detector)
    if arguments.json:
        print_json(scores)
    else:
        print(f"whole pages: {format_values(scores)}")


def _score(target: str, arguments: argparse.Namespace, layout: dict[str, Any], table: Path | None) -> None:
    from ..data.feeds import EachImage
    from ..evaluation.batch_norm import apply_batch_norm_mode
    from ..evaluation.data import each_database, read_evaluation_data
    from ..evaluation.sample_results import score_answers, score_with_estimate, score_with_samples
    from ..evaluation.scoring import Scorer
    from ..experiment.loading import open_model
    from ..handlers.core.collective import rank
    from ..inference.ensemble import PredictOptions

    trained = open_model(target, arguments.overrides, arguments.trust_code, reads_data=True)
    ensemble = None
    if (options := PredictOptions(**constraint_options(arguments))) != PredictOptions():
        ensemble = trained.task.ensemble([trained.for_inference(target)], options)  # which constrains the task
    places = each_database(arguments.data) if arguments.each else arguments.data
    is_table = arguments.each or len(places) > 1
    evaluation = read_evaluation_data(
        trained, places if is_table else next(iter(places), None), arguments.split, **layout
    )
    apply_batch_norm_mode(trained, evaluation)
    sets: dict[str, Any] = {}
    results = {}
    for name, feed in evaluation.sets.items():
        if ensemble and options.rotations:
            sets[name], results[name] = score_answers(
                trained, EachImage(feed.maker.samples, ensemble.load), ensemble.answer, name
            )
            sets[name]["skipped"] += len(feed.known_skipped)
        elif table:
            sets[name], results[name] = score_with_samples(trained, feed, name, keep_details=arguments.details)
        else:
            sets[name] = score_with_estimate(trained, feed, name)
    if evaluation.with_copies and not options.rotations:
        scorer = Scorer(trained.task, trained.runtime)
        next(iter(sets.values()))["with_copies"] = scorer.score(trained.model, evaluation.with_copies, "with copies")
    if rank() != 0:
        return
    if table:
        _write_table(table, results, options.rotations, trained.task.calibration)
    mean = _mean_of(sets, (*trained.task.score_names, "answered", "answered_acc")) if is_table else {}
    if arguments.json:
        more = {"sets": sets, "mean": mean} if is_table else {"sets": sets} if len(sets) > 1 else {}
        print_json(next(iter(sets.values())) | more)
    elif is_table:
        _print_table(sets | {"mean": mean}, [*mean, "num_samples", "skipped"])
    else:
        _print_lines(sets)
    if not arguments.json:
        _print_estimates(sets, trained.task)


def _mean_of(sets: dict[str, Any], names: tuple[str, ...]) -> dict[str, float | None]:
    """Each set counts the same, as in papers."""
    columns = {name: [each.get(name) for each in sets.values()] for name in names if name in next(iter(sets.values()))}
    return {name: None if None in values else fmean(values) for name, values in columns.items()}


def _print_table(rows: dict[str, Any], names: list[str]) -> None:
    def shown(value: Any) -> str:
        return f"{value:.4f}" if isinstance(value, float) else "-" if value is None else str(value)

    lines = [
        ["set", *names],
        *([one_line(row), *(shown(scores.get(name)) for name in names)] for row, scores in rows.items()),
    ]
    first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
    for title, *cells in lines:
        print(title.ljust(first), *map(str.rjust, cells, widths), sep="  ")


def _print_lines(sets: dict[str, Any]) -> None:
    from ..handlers.progress import format_values

    for name, scores in sets.items():
        print(one_line(f"{name}: {format_values(scores)}"))
        for label, values in scores.get("per_class", {}).items():
            print(one_line(f"  {label}: {format_values(values)}"))
        if "with_copies" in scores:
            print(one_line(f"{name}, with the pictures that are not new: {format_values(scores['with_copies'])}"))


def _print_estimates(sets: dict[str, Any], task: Any) -> None:
    from ..evaluation.estimate import estimate_lines, shown_scores

    for name, scores in sets.items():
        if lines := list(estimate_lines(scores["estimate"], shown_scores(task))):
            print(one_line(f"{name}, on the pictures that it has not learnt from:"), *lines, sep="\n  ")


def _write_table(path: Path, results: dict[str, list[Any]], with_rotation: bool, calibration: Any) -> None:
    def extras_of(row: Any) -> dict[str, Any]:
        extras = {"rotation": row.rotation} if with_rotation else {}
        if calibration.min_confidence is not None:
            extras["answered"] = int(calibration.gives(row.confidence, row.is_alarm))
        return extras | row.details

    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        write = row_writer(file)
        write((*EVAL_HEADER, *next((extras_of(rows[0]) for rows in results.values() if rows), ())))
        for name, rows in results.items():
            for row in rows:
                cells = row.name, row.truth, row.prediction, row.confidence, int(row.is_correct), name
                write((*cells, *extras_of(row).values()))

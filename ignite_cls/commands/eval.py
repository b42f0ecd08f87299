"""Score a model file on labelled images (default: its own Eval data), or a config's pretrained weights."""

from __future__ import annotations

import argparse
import re
from functools import partial
from pathlib import Path
from typing import Any

from ..errors import UserError, one_line
from ..support.csv_output import EVAL_HEADER, row_writer
from .options import (
    add_config,
    add_force,
    add_json,
    add_layout,
    add_processes,
    add_trust,
    layout_options,
    new_file,
    print_json,
    target_of,
)

_NAMES_DATA = re.compile(r"Eval\.(dataset(?!\.transforms)|sets|split|fold)")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser, "MODEL|CONFIG", "a .pth or .onnx file, a run's folder, or a config that names weights")
    parser.add_argument("data", nargs="?", metavar="DATA", help="a folder, label file, LMDB, zip, tar or parquet")
    parser.add_argument(
        "--split",
        choices=("eval", "test"),
        default="eval",
        help="the config's section to score; test also picks DATA's test part",
    )
    parser.add_argument("--csv", metavar="FILE", help="write every sample's label and prediction")
    add_layout(parser)
    add_force(parser)
    add_json(parser)
    add_trust(parser)
    add_processes(parser)


def run(arguments: argparse.Namespace) -> None:
    target = target_of(arguments)
    if arguments.data and (clash := next((o for o in arguments.overrides if _NAMES_DATA.match(o)), None)):
        raise UserError(f"-o {clash}: {arguments.data} is scored in place of that data. Give one of the two.")
    if (layout := layout_options(arguments)) and not arguments.data:
        raise UserError(f"--{next(iter(layout)).replace('_', '-')} says how to read DATA. Name DATA after the model.")
    table = new_file(arguments.csv, arguments.force) if arguments.csv else None
    from ..experiment.model_file import device_setting
    from ..runtime.launch import launch

    options = (arguments.overrides, arguments.trust_code, arguments.data, layout, arguments.split)
    score = partial(_score, target, *options, table, arguments.json)
    launch(score, device_setting(target, arguments.overrides), arguments.nproc, log_to="stderr")


def _score(
    target: str,
    overrides: list[str],
    trust_code: bool,
    data: str | None,
    layout: dict[str, Any],
    split: str,
    table: Path | None,
    as_json: bool,
) -> None:
    from ..evaluation.batch_norm import apply_batch_norm_mode
    from ..evaluation.data import read_evaluation_data
    from ..evaluation.sample_results import score_with_samples
    from ..evaluation.scoring import Scorer
    from ..experiment.model_file import open_model
    from ..handlers.core.collective import rank
    from ..handlers.progress import format_values

    trained = open_model(target, overrides, trust_code, reads_data=True)
    evaluation = read_evaluation_data(trained, data, split, **layout)
    apply_batch_norm_mode(trained, evaluation)
    sets: dict[str, Any] = {}
    if table is None:
        sets = Scorer(trained.task, trained.runtime).score_sets(trained.model, evaluation.sets)
    else:
        results = {}
        for name, feed in evaluation.sets.items():
            sets[name], results[name] = score_with_samples(trained, feed, name)
        if rank() == 0:
            _write_table(table, results)
    if rank() == 0 and as_json:
        print_json(next(iter(sets.values())) | ({"sets": sets} if len(sets) > 1 else {}))
    for name, scores in sets.items() if rank() == 0 and not as_json else ():
        print(one_line(f"{name}: {format_values(scores)}"))
        for label, values in scores.get("per_class", {}).items():
            print(one_line(f"  {label}: {format_values(values)}"))


def _write_table(path: Path, results: dict[str, list[Any]]) -> None:
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        write = row_writer(file)
        write(EVAL_HEADER)
        for name, rows in results.items():
            for row in rows:
                write((row.name, row.truth, row.prediction, row.confidence, int(row.is_correct), name))

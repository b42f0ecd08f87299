"""Train twins from the same weights on the same batches, and say whether a change alters the training."""

from __future__ import annotations

import argparse
from itertools import count
from pathlib import Path

from ..config.loading import load_config
from ..config.schema import Config
from ..errors import UserError, one_line
from ..support.text_files import user_path
from .options import add_config, add_json, config_of, positive, print_json, target_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser)
    parser.add_argument(
        "--with",
        dest="changes",
        nargs="+",
        action="extend",
        required=True,
        metavar="KEY=VALUE",
        help="what the second arm changes, or the word oneflow",
    )
    parser.add_argument("--python", metavar="PATH", help="the interpreter that has OneFlow")
    parser.add_argument("--steps", type=positive, default=40, metavar="N", help="steps to train (default: 40)")
    parser.add_argument("--out", metavar="DIR", help="a new folder for the logs (default: under the output_dir)")
    add_json(parser)


def run(arguments: argparse.Namespace) -> None:
    config = config_of(arguments)
    if (arguments.changes == ["oneflow"]) != bool(arguments.python):
        raise UserError("--with oneflow and --python PATH go together, and with no other change. Put those after -o.")
    other: Config | Path
    if arguments.python:
        other = user_path(arguments.python)
    else:
        other = load_config(target_of(arguments), arguments.overrides, arguments.changes)
    base = user_path(config.settings.output_dir)
    out = Path(arguments.out or next(path for n in count(1) if not (path := base / f"compare_{n}").exists()))
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise UserError(f"{out} exists and is not empty. Choose another --out.")
    from ..comparing.twin_run import compare
    from ..handlers.core.plain_values import plain
    from ..html.page import cell_text

    result = compare(config, other, " ".join(arguments.changes), arguments.steps, out)
    if arguments.json:
        checks = [vars(check) | {"passes": check.passes} for check in result.checks]
        facts = {"samples_per_s": result.speeds, "scores": result.scores, "page": str(result.page)}
        print_json(plain({"verdict": result.verdict, "checks": checks, **facts}))
        return
    for table in result.tables():
        rows = [[cell_text(cell) for cell in row] for row in (table.headings, *table.rows)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
        print("\n".join(map(one_line, lines)), end="\n\n")
    print(f"Curves: {result.page}")
    print(f"Verdict: the arms {result.verdict}.")

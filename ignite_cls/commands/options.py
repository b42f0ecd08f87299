"""Options and output that several commands share."""

from __future__ import annotations

import argparse
import json
import re
from collections.abc import Mapping
from typing import Any

from ..config.loading import load_config
from ..config.schema import Config
from ..errors import UserError


def positive(text: str) -> int:
    if not text.isdigit() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number of at least 1, not '{text}'")
    return int(text)


def share(text: str) -> float:
    try:
        value = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        value = 0
    if not 0 < value < 1:
        raise argparse.ArgumentTypeError(f"expected a share above 0 and below 1, such as 0.05 or 5%, not '{text}'")
    return value


def add_config(
    parser: argparse.ArgumentParser, metavar: str = "CONFIG", help: str = "a config file or a shipped recipe"
) -> None:
    parser.add_argument("target", nargs="?", metavar=metavar, help=help)
    parser.add_argument(
        "-c", "--c", "--config", dest="named_target", metavar="FILE", help=f"another way to give {metavar}"
    )
    add_overrides(parser)


def add_overrides(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        *("-o", "--o", "--opt"),
        dest="overrides",
        nargs="+",
        action="extend",
        default=[],
        metavar="KEY=VALUE",
        help="change settings, such as Global.epoch_num=5",
    )


def add_processes(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--nproc", type=positive, default=1, metavar="N", help="processes to start on this machine")
    parser.add_argument("--local_rank", "--local-rank", help=argparse.SUPPRESS)


def add_json(parser: argparse._ActionsContainer) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON, and nothing else, on standard output")


def add_trust(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--trust-code", action="store_true", help="allow the imports that a model file asks for")


def target_of(arguments: argparse.Namespace) -> str:
    if arguments.target and arguments.named_target:
        raise UserError(f"Both {arguments.target} and {arguments.named_target} were given. Give one.")
    if not arguments.target and not arguments.named_target:
        if not arguments.overrides or "=" in arguments.overrides[-1]:
            raise UserError("Name a config, such as configs/openrec.yml, or see --help.")
        arguments.target = arguments.overrides.pop()  # it stood after -o, which takes all that follows
    return arguments.target or arguments.named_target


def config_of(arguments: argparse.Namespace) -> Config:
    return load_config(target_of(arguments), arguments.overrides)


def add_constraints(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--pattern", metavar="REGEX", help="read only text that matches this as a whole")
    parser.add_argument("--lexicon", metavar="FILE", help="read only the lines of this file")
    parser.add_argument("--rotations", action="store_true", help="try each text crop in its four turns")


def constraint_options(arguments: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in ("pattern", "lexicon", "rotations")}


def add_prediction(parser: argparse.ArgumentParser) -> None:
    """The options of a ``Predictor``."""
    parser.add_argument("--top-k", type=positive, default=0, metavar="K", help="also list the K most probable classes")
    parser.add_argument("--flip", action="store_true", help="average each image with its mirror image")
    parser.add_argument("--batch-size", type=positive, default=32, metavar="N")
    add_decoding(parser)


def add_decoding(parser: argparse.ArgumentParser) -> None:
    """Those of a ``Predictor``'s options that also suit the lines of a page."""
    parser.add_argument("--allowed-characters", metavar="TEXT", help="let a recogniser write only these")
    parser.add_argument("--min-confidence", type=float, metavar="P", help="give no answer under this")
    add_constraints(parser)
    add_trust(parser)
    add_overrides(parser)


def prediction_options(arguments: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in ("batch_size", "top_k", "flip")} | decoding_options(arguments)


def decoding_options(arguments: argparse.Namespace) -> dict[str, Any]:
    names = ("allowed_characters", "min_confidence", "trust_code", "overrides")
    return {name: getattr(arguments, name) for name in names} | constraint_options(arguments)


def add_force(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--force", action="store_true", help="replace the output file if it exists")


def print_json(content: Mapping[str, Any]) -> None:
    print(json.dumps(content, allow_nan=False))


def add_encoding(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--encoding", metavar="NAME", help="the label file's encoding, if it is not Unicode")


def add_layout(parser: argparse.ArgumentParser) -> None:
    """How DATA is to be read, where that cannot be worked out."""
    parser.add_argument(
        "--layout", metavar="NAME", help="folders, subfolders, table, sidecars, names, pages, shards, parquet or lmdb"
    )
    parser.add_argument("--label-column", metavar="COLUMN", help="a heading or number; a,b,c for 0/1 columns")
    parser.add_argument("--image-column", metavar="COLUMN", help="the heading or number of the images' column")
    parser.add_argument("--label-pattern", metavar="REGEX", help=r"the label in a file's name, such as '(.+)_\d+'")


def layout_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Those that were given."""
    values = {key: getattr(arguments, key) for key in ("layout", "label_column", "image_column", "label_pattern")}
    return {key: value for key, value in values.items() if value is not None}


def _bands(text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"[1-9]\d*((,[1-9]\d*){2})?", text):
        raise argparse.ArgumentTypeError(f"expected one number or three, from 1, such as 4,1,2, not '{text}'")
    return tuple(map(int, text.split(",")))


def add_reading(parser: argparse.ArgumentParser) -> None:
    """All that says how to read training data."""
    tasks = ("classification", "multi_label", "recognition")
    parser.add_argument("--task", choices=tasks, help="instead of working it out")
    add_layout(parser)
    parser.add_argument("--group-column", metavar="COLUMN", help="keep each patient or writer on one side of the split")
    parser.add_argument("--bands", type=_bands, metavar="A,B,C", help="which bands to use of TIFF files with over 3")
    parser.add_argument(
        "--max-lost-share", type=share, metavar="P", help="how many entries may lack an image or a label (default: 0.2)"
    )
    add_encoding(parser)


def reading_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Those that were given."""
    values = {key: getattr(arguments, key) for key in ("task", "group_column", "bands", "max_lost_share", "encoding")}
    return layout_options(arguments) | {key: value for key, value in values.items() if value is not None}

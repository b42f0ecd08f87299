"""Options and output that several commands share."""

from __future__ import annotations

import argparse
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..config.loading import load_config
from ..config.schema import Config
from ..errors import UserError
from ..support.text_files import user_path


def positive(text: str) -> int:
    if not text.isdigit() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number of at least 1, not '{text}'")
    return int(text)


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


def add_force(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--force", action="store_true", help="replace the output file if it exists")


def new_file(path: str | Path, force: bool) -> Path:
    """A path that may be written, with its folder made."""
    file = user_path(path)
    if file.is_dir() or (os.path.lexists(file) and not force):
        raise UserError(
            f"{file} exists. Choose another name" + ("." if file.is_dir() else ", or pass --force to replace it.")
        )
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"The folder {file.parent} cannot be made: {error.strerror}. Choose another path.") from None
    return file


def print_json(content: Mapping[str, Any]) -> None:
    print(json.dumps(content, allow_nan=False))


def add_encoding(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--encoding", metavar="NAME", help="the label file's encoding, if it is not Unicode")


def add_layout(parser: argparse.ArgumentParser) -> None:
    """How DATA is to be read, where that cannot be worked out."""
    parser.add_argument(
        "--layout", metavar="NAME", help="folders, subfolders, table, sidecars, names, shards, parquet or lmdb"
    )
    parser.add_argument("--label-column", metavar="COLUMN", help="a heading or number; a,b,c for 0/1 columns")
    parser.add_argument("--image-column", metavar="COLUMN", help="the heading or number of the images' column")
    parser.add_argument("--label-pattern", metavar="REGEX", help=r"the label in a file's name, such as '(.+)_\d+'")


def layout_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Those that were given."""
    values = {key: getattr(arguments, key) for key in ("layout", "label_column", "image_column", "label_pattern")}
    return {key: value for key, value in values.items() if value is not None}

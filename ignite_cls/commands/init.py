"""Write a working config for a folder of classes, a label file or an LMDB."""

from __future__ import annotations

import argparse
import os
import shlex
from pathlib import Path

from ..errors import one_line
from .options import add_encoding, add_force, new_file


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA")
    parser.add_argument("--out", metavar="FILE", help="where to write the config (default: DATA's name, with .yml)")
    parser.add_argument("--task", choices=("classification", "recognition"), help="instead of working it out")
    add_encoding(parser)
    add_force(parser)


def run(arguments: argparse.Namespace) -> None:
    from ..inspection.starter_config import starter_for

    data = Path(os.path.abspath(os.path.expanduser(arguments.data)))
    out = new_file(arguments.out or f"{data.stem}.yml", arguments.force)
    dictionary = out.absolute().with_name(f"{out.stem}_dict.txt")
    starter = starter_for(data, out.stem, dictionary, arguments.task, arguments.encoding)
    if starter.dictionary is not None:
        new_file(dictionary, arguments.force).write_text(starter.dictionary, encoding="utf-8")
    out.write_text(starter.config, encoding="utf-8")
    print(one_line(f"Wrote {out}: {starter.description}."))
    print(one_line(f"Next: {shlex.join(['ignite-cls', 'train', str(out)])}"))

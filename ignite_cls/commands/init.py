"""Write a working config for labelled images, and say how they were understood."""

from __future__ import annotations

import argparse
import os
import re
import shlex
from pathlib import Path

from ..errors import one_line
from ..support.text_files import new_file
from .options import add_force, add_reading, reading_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA", help="a folder, label file, LMDB, zip, tar or parquet")
    parser.add_argument("--out", metavar="FILE", help="where to write the config (default: DATA's name, with .yml)")
    parser.add_argument(
        "--pretrained",
        action="append",
        default=[],
        metavar="NAME|FILE|none",
        help="start from a PP-OCR .onnx file, hf:NAME, timm:NAME or a .pth of ours (default: the best to be had); "
        "repeat it to choose among PP-OCR files",
    )
    add_reading(parser)
    add_force(parser)


def run(arguments: argparse.Namespace) -> None:
    from ..autoconfig.config import hints_of, starter_for
    from ..autoconfig.training_data import Project

    data = Path(os.path.abspath(os.path.expanduser(arguments.data)))
    out = new_file(
        arguments.out or f"{re.split('[*?{]', data.stem)[0].rstrip('-_') or data.parent.name}.yml", arguments.force
    )
    folder = out.parent.resolve()
    dictionary = folder / f"{out.stem}_dict.txt"
    project = Project.of(folder, arguments.data, out)
    hints = hints_of(**reading_options(arguments))
    starter = starter_for(data, project, out.stem, dictionary, hints, arguments.pretrained)
    if starter.dictionary is not None:
        # The mark outranks Global.encoding, which is meant for the labels.
        encoding = "utf-8-sig" if arguments.encoding else "utf-8"
        new_file(dictionary, arguments.force).write_text(starter.dictionary, encoding=encoding)
    out.write_text(starter.config, encoding="utf-8")
    print(one_line(f"Wrote {out}: {starter.description}."))
    for line in starter.understanding:
        print(f"  {one_line(line)}")
    print(one_line(f"Next: {shlex.join(['ignite-cls', 'train', str(out)])}"))

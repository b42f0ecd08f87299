"""Write a working config for labelled images, and say how they were understood."""

from __future__ import annotations

import argparse
import os
import re
import shlex
from pathlib import Path

from ..errors import one_line
from .options import add_encoding, add_force, add_layout, layout_options, new_file


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA", help="a folder, label file, LMDB, zip, tar or parquet")
    parser.add_argument("--out", metavar="FILE", help="where to write the config (default: DATA's name, with .yml)")
    tasks = ("classification", "multi_label", "recognition")
    parser.add_argument("--task", choices=tasks, help="instead of working it out")
    parser.add_argument(
        "--pretrained",
        metavar="NAME|FILE|none",
        help="start from a PP-OCR .onnx file, hf:NAME, timm:NAME or a .pth of ours (default: the best to be had)",
    )
    add_layout(parser)
    parser.add_argument("--group-column", metavar="COLUMN", help="keep each patient or writer on one side of the split")
    add_encoding(parser)
    add_force(parser)


def run(arguments: argparse.Namespace) -> None:
    from ..data.layouts.reading import Hints
    from ..inspection.starter.config import LABELS_OF, starter_for

    data = Path(os.path.abspath(os.path.expanduser(arguments.data)))
    out = new_file(
        arguments.out or f"{re.split('[*?{]', data.stem)[0].rstrip('-_') or data.parent.name}.yml", arguments.force
    )
    dictionary = out.absolute().with_name(f"{out.stem}_dict.txt")
    kind = LABELS_OF.get(arguments.task)
    hints = Hints(arguments.encoding, group_column=arguments.group_column, kind=kind, **layout_options(arguments))
    starter = starter_for(data, out.stem, dictionary, hints, arguments.pretrained)
    if starter.dictionary is not None:
        # The mark outranks Global.encoding, which is meant for the labels.
        encoding = "utf-8-sig" if arguments.encoding else "utf-8"
        new_file(dictionary, arguments.force).write_text(starter.dictionary, encoding=encoding)
    out.write_text(starter.config, encoding="utf-8")
    print(one_line(f"Wrote {out}: {starter.description}."))
    for line in starter.understanding:
        print(f"  {one_line(line)}")
    print(one_line(f"Next: {shlex.join(['ignite-cls', 'train', str(out)])}"))

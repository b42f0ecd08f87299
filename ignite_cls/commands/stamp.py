"""Give an exported model a new checksum, after a tool of yours has changed its graph."""

from __future__ import annotations

import argparse

from ..errors import UserError, one_line
from ..support.text_files import new_file, user_path
from .options import add_force


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL.onnx")
    parser.add_argument("--out", required=True, metavar="FILE.onnx")
    add_force(parser)


def run(arguments: argparse.Namespace) -> None:
    if not arguments.out.endswith(".onnx"):
        raise UserError(f"--out {arguments.out}: the name must end in .onnx.")
    out = new_file(arguments.out, arguments.force)

    from ..export.exporting import stamp

    stamp(user_path(arguments.model), out)
    print(one_line(f"Wrote {out}. The scores in it are still those of the original, so check it with eval."))

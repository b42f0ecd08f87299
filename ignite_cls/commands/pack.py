"""Write a label file or a folder of classes as an LMDB."""

from __future__ import annotations

import argparse

from ..support.text_files import user_path
from .options import add_encoding


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA")
    parser.add_argument("--out", required=True, metavar="DIR")
    add_encoding(parser)


def run(arguments: argparse.Namespace) -> None:
    from ..config.section import Section
    from ..data.layout import dataset_at
    from ..data.packing import pack
    from ..data.sources.catalogue import read_samples

    dataset = Section.of(dataset_at(user_path(arguments.data), arguments.encoding), arguments.data, "DATA")
    written, left_out = pack(read_samples(dataset, {"encoding": arguments.encoding}), user_path(arguments.out))
    print(f"Wrote {written:,} samples to {arguments.out}" + (f", and left out {left_out:,}." if left_out else "."))

"""Write labelled images as an LMDB."""

from __future__ import annotations

import argparse

from ..support.text_files import user_path
from .options import add_encoding, add_layout, layout_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA")
    parser.add_argument("--out", required=True, metavar="DIR")
    add_layout(parser)
    add_encoding(parser)


def run(arguments: argparse.Namespace) -> None:
    from ..config.section import Section
    from ..data.layouts.choosing import dataset_at
    from ..data.layouts.reading import Hints
    from ..data.packing import pack
    from ..data.sources.catalogue import read_samples

    hints = Hints(arguments.encoding, **layout_options(arguments))
    dataset = Section.of(dataset_at(user_path(arguments.data), hints), arguments.data, "DATA")
    written, left_out = pack(read_samples(dataset, {"encoding": arguments.encoding}), user_path(arguments.out))
    print(f"Wrote {written:,} samples to {arguments.out}" + (f", and left out {left_out:,}." if left_out else "."))

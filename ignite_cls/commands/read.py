"""Read whole pages into text, JSON, ALTO, PAGE XML, hOCR or searchable PDF."""

from __future__ import annotations

import argparse
import logging
import sys

from ..errors import UserError, one_line
from ..pages import SUFFIXES
from ..support.text_files import user_path
from .options import add_decoding, add_force, decoding_options

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a recogniser's .onnx or .pth file")
    parser.add_argument("pages", nargs="+", metavar="PAGES", help="images, multi-page TIFFs, PDFs, or folders of them")
    lines = parser.add_mutually_exclusive_group(required=True)
    lines.add_argument("--detector", metavar="FILE", help="a PP-OCR detector's .onnx file, to find the lines")
    lines.add_argument("--lines", action="store_true", help="take the lines from the ALTO or PAGE file of each scan")
    parser.add_argument("--format", choices=SUFFIXES, help="default: text, or with --lines the file's own")
    parser.add_argument("--out", required=True, metavar="DIR", help="gets a file for each input")
    add_force(parser)
    add_decoding(parser)


def run(arguments: argparse.Namespace) -> int:
    from tqdm import tqdm

    from ..api.predictor import Predictor
    from ..images.decoding import UnreadableImage
    from ..pages.converting import Converter
    from ..pages.destinations import Destinations
    from ..pages.detection import TextDetector
    from ..pages.reader import PageReader

    suffix = SUFFIXES[arguments.format or ("alto" if arguments.lines else "text")]
    destinations = Destinations(arguments.pages, user_path(arguments.out), suffix, arguments.force)
    reader = PageReader(Predictor(arguments.model, **decoding_options(arguments)))
    detector = TextDetector(arguments.detector) if arguments.detector else None
    scans, failed = destinations.of_scan, 0
    with tqdm(desc="read", unit="page", leave=False, disable=not sys.stderr.isatty()) as bar:
        converter = Converter(reader, detector, arguments.format, destinations, bar.update)
        for file in scans:
            try:
                converter.convert(file)
            except (UnreadableImage, UserError) as fault:
                message = f"{file}: {fault}." if isinstance(fault, UnreadableImage) else str(fault)
                if len(scans) == 1:
                    raise UserError(message) from None
                logger.warning("%s", one_line(message))
                failed += 1
    logger.info("Read %d lines on %d pages into %s.", converter.lines, converter.pages, one_line(arguments.out))
    if failed:
        raise UserError(f"{failed} of {len(scans)} files could not be read. The others are written.")
    return 0

"""Find the best model for labelled images in the time given, and say how good it is."""

from __future__ import annotations

import argparse
import logging
import time
from functools import partial

from .options import add_processes, add_reading, reading_options

LOG_TO = "stdout"

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA", help="a folder, label file, LMDB, zip, tar or parquet")
    parser.add_argument("--out", metavar="DIR", required=True, help="for the model, its config and its report")
    parser.add_argument("--time", metavar="TIME", help="such as 90s, 2m or 1h (default: by the data's size)")
    parser.add_argument("--max-latency", metavar="TIME", help="for one image on one core, such as 10ms")
    parser.add_argument(
        "--pretrained",
        nargs="+",
        action="extend",
        default=[],
        metavar="NAME",
        help="choose among these timm:NAME and hf:NAME, or among PP-OCR .onnx files; or start from one .pth file",
    )
    parser.add_argument("--from", dest="from_model", metavar="MODEL", help="start from an earlier winner")
    parser.add_argument("--unlabelled", metavar="DIR", help="pictures on which a slow model teaches a quick one")
    add_reading(parser)
    add_processes(parser)


def run(arguments: argparse.Namespace) -> None:
    started = time.monotonic()  # before torch is imported, which counts too
    from ..api.fitting import job_of
    from ..runtime.launch import launch
    from ..selection.fitting import run_fit

    limits, starts = (arguments.time, arguments.max_latency), (arguments.pretrained, arguments.from_model)
    job = job_of(
        started, arguments.data, arguments.out, *limits, *starts, arguments.unlabelled, reading_options(arguments)
    )
    try:
        launch(partial(run_fit, job), "auto", arguments.nproc)
    except KeyboardInterrupt:
        if (job.out / "best.pth").exists():
            logger.info("The best model so far is in %s. Run the same command again to go on.", job.out)
        raise

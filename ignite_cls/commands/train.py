"""Train a model, or resume its run."""

from __future__ import annotations

import argparse
from functools import partial

from .options import add_config, add_processes, config_of

LOG_TO = "stdout"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser)
    add_processes(parser)
    parser.add_argument("--fresh", action="store_true", help="move an earlier run in the output folder aside")


def run(arguments: argparse.Namespace) -> None:
    config = config_of(arguments)
    from ..runtime.launch import launch
    from ..training.session import run_training

    launch(partial(run_training, config, arguments.fresh), config.settings.device, arguments.nproc)

"""Suggest a learning rate, from a short run in which the rate grows."""

from __future__ import annotations

import argparse
import logging

from ..errors import UserError, one_line
from ..support.text_files import new_file, user_path
from .options import add_config, add_force, add_json, config_of, positive, print_json

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser)
    parser.add_argument("--min-lr", type=float, default=1e-6, metavar="RATE", help="default: 1e-6")
    parser.add_argument("--max-lr", type=float, default=10.0, metavar="RATE", help="default: 10")
    parser.add_argument("--steps", type=positive, default=100, metavar="N", help="default: 100")
    parser.add_argument("--out", metavar="FILE", help="the page with the curve (default: find_lr.html in output_dir)")
    add_force(parser)
    add_json(parser)


def run(arguments: argparse.Namespace) -> None:
    config = config_of(arguments)
    if not 0 < arguments.min_lr < arguments.max_lr < 1e9 or not 10 <= arguments.steps <= 1_000_000:
        raise UserError("--min-lr must be above 0 and below --max-lr, and --steps between 10 and 1,000,000.")
    from ..diagnostics.rate_finder import find_rate
    from ..experiment.build import build_experiment
    from ..handlers.storage.atomic_file import write_text
    from ..html.page import is_our_page

    path = user_path(arguments.out or user_path(config.settings.output_dir) / "find_lr.html")
    out = new_file(path, arguments.force or is_our_page(path))
    curve = find_rate(build_experiment(config), arguments.min_lr, arguments.max_lr, arguments.steps)
    write_text(out, curve.page())
    if curve.lowest_at == curve.rates[-1]:
        logger.warning("The loss was still falling at the last rate. Raise --max-lr.")
    if arguments.json:
        print_json({"suggestion": curve.suggestion, "rates": curve.rates, "losses": curve.losses, "page": str(out)})
        return
    print(one_line(f"The loss was lowest at a rate of {curve.lowest_at:.2g}. Curve: {out}"))
    print(f"Suggestion: -o Optimizer.lr={curve.suggestion:g}")

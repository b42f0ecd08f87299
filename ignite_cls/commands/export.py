"""Export a model to ONNX, and verify the file with ONNX Runtime."""

from __future__ import annotations

import argparse
import logging
import tempfile
from pathlib import Path
from typing import Any

from ..errors import UserError, listed
from ..support.text_files import new_file
from .options import add_force, add_overrides, add_trust

logger = logging.getLogger(__name__)

_NO_LANGUAGE_MODEL = ["PostProcess.language_model=0"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL")
    parser.add_argument("--out", required=True, metavar="FILE.onnx")
    parser.add_argument("--data", metavar="DATA", help="images to verify with (default: the model's Eval data)")
    parser.add_argument("--for", dest="program", choices=["rapidocr"], help="write a recogniser as RapidOCR loads it")
    parser.add_argument("--int8", action="store_true", help="quantise to 8 bits, on the images of DATA")
    parser.add_argument(
        "--max-loss", type=float, metavar="SHARE", help="refuse --int8 if the accuracy falls by more (default: 0.02)"
    )
    add_force(parser)
    add_trust(parser)
    add_overrides(parser)


def run(arguments: argparse.Namespace) -> None:
    if not arguments.out.endswith(".onnx"):
        raise UserError(f"--out {arguments.out}: the name must end in .onnx.")
    if arguments.int8 and arguments.program:
        raise UserError("--int8 cannot go with --for: RapidOCR prepares images in its own way. Give one of the two.")
    if arguments.max_loss is not None and not (arguments.int8 and 0 <= arguments.max_loss <= 1):
        raise UserError("--max-loss is a share from 0 to 1, such as 0.02, and goes with --int8.")
    out = new_file(arguments.out, arguments.force)
    from ..evaluation.data import read_evaluation_data
    from ..experiment.loading import open_model
    from ..export.exporting import export, export_for
    from ..export.quantising import quantise, require_enough

    trained = open_model(
        arguments.model, ["Global.device=cpu", *arguments.overrides], arguments.trust_code, reads_data=True
    )
    feed = None
    try:
        feed = read_evaluation_data(trained, arguments.data, only_new=arguments.int8).main_set
    except UserError as error:
        if arguments.data:
            raise
        cause = str(error).splitlines()[0]
        if arguments.int8:
            raise UserError(f"--int8 needs labelled images. Pass --data. {cause}") from None
        logger.warning(
            "The model's Eval data is not at hand, so it is verified on noise. Pass --data for real images. %s", cause
        )
    if arguments.program:
        count, gap, estimate = export_for(arguments.program, trained, feed, out)
        print(f"Wrote {out}. On {count} images, fed as RapidOCR does, its outputs were at most {gap:.1e} from torch's.")
        _print_estimate("As RapidOCR feeds and decodes it", estimate, trained)
        print(f'Use it: RapidOCR(params={{"Rec.model_path": {str(out)!r}}})')
        return
    if arguments.int8 and feed:
        limit = 0.02 if arguments.max_loss is None else arguments.max_loss
        require_enough(len(feed.maker.samples), limit)
        with tempfile.TemporaryDirectory() as folder:
            export(trained, feed, exact := Path(folder, "float32.onnx"))
            print(f"Wrote {out}. {quantise(trained, feed, exact, out, limit)}")
        _compare_decodings(out, trained, feed)
        return
    result = export(trained, feed, out)
    print(
        f"Wrote {out}. ONNX Runtime gave the same {result.answers} answers on "
        f"{'evaluation images' if feed else 'noise'}, at batch sizes {listed(result.batch_sizes)} and "
        f"widths {listed(result.widths, 8)}; outputs were at most {result.largest_gap:.1e} apart."
    )
    _compare_decodings(out, trained, feed)


def _compare_decodings(out: Path, trained: Any, feed: Any) -> None:
    """The graph cannot hold a language model, so other programs get another score than predict does."""
    from ..evaluation.sample_results import score_with_estimate
    from ..experiment.loading import open_model

    if feed is None or "language_model" not in trained.task.describe():
        return
    ways = {"With its language model, as predict reads": [], "Without it, as other programs do": _NO_LANGUAGE_MODEL}
    for title, overrides in ways.items():
        written = open_model(out, overrides, trust_code=trained.config.trusted)
        scores = score_with_estimate(written, feed, "export")
        _print_estimate(title, scores["estimate"], trained)


def _print_estimate(title: str, estimate: dict[str, Any], trained: Any) -> None:
    from ..evaluation.estimate import estimate_lines, shown_scores

    if lines := list(estimate_lines(estimate, shown_scores(trained.task))):
        print(f"{title}:", *lines, sep="\n  ")

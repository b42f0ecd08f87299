"""Fit a trained model's temperature, and choose its thresholds or where it abstains, without training."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from typing import Any

from ..errors import UserError, one_line
from ..support.text_files import user_path
from .options import add_force, add_json, add_layout, add_overrides, add_trust, layout_options, new_file, print_json


def _rate(text: str) -> float:
    try:
        rate = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        rate = 0
    if not 0 < rate < 1:
        raise argparse.ArgumentTypeError(f"expected a share above 0 and below 1, such as 0.05 or 5%, not '{text}'")
    return rate


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a .pth file, or a run's folder")
    parser.add_argument("data", nargs="?", metavar="DATA", help="images that it was not trained on (default: its Eval)")
    parser.add_argument("--out", required=True, metavar="FILE.pth")
    aims = parser.add_mutually_exclusive_group()
    aims.add_argument("--target-fpr", type=_rate, metavar="P", help="the most recall within this false-positive rate")
    aims.add_argument("--target-precision", type=_rate, metavar="P", help="the most recall at this precision")
    parser.add_argument("--target-accuracy", type=_rate, metavar="P", help="abstain, to be right this often")
    parser.add_argument("--positive-class", metavar="NAME", help="which of two classes is to be detected")
    parser.add_argument("--keep-temperature", action="store_true", help="leave the probabilities as they are")
    add_layout(parser)
    add_force(parser)
    add_json(parser)
    add_trust(parser)
    add_overrides(parser)


def run(arguments: argparse.Namespace) -> None:
    if not arguments.out.endswith(".pth"):
        raise UserError(f"--out {arguments.out}: the name must end in .pth. For ONNX, export that file afterwards.")
    if (layout := layout_options(arguments)) and not arguments.data:
        raise UserError(f"--{next(iter(layout)).replace('_', '-')} says how to read DATA. Name DATA after the model.")
    out = new_file(arguments.out, arguments.force)
    import torch

    from ..evaluation.calibrating import calibrate
    from ..evaluation.data import read_evaluation_data
    from ..evaluation.operating_points import Targets
    from ..experiment.model_file import is_config, model_file_at, open_model
    from ..handlers.storage.atomic_file import atomic_path
    from ..models.weights import read_checkpoint

    file = model_file_at(user_path(arguments.model))
    content = {} if is_config(file) or file.suffix == ".onnx" else read_checkpoint(file, "The model file")
    if "task" not in content:
        raise UserError(f"calibrate takes a .pth file that train wrote, and {file} is none. Name one, and then export.")
    trained = open_model(file, arguments.overrides, arguments.trust_code, reads_data=True)
    feed = read_evaluation_data(trained, arguments.data, **layout).main_set
    targets = Targets(
        arguments.target_fpr, arguments.target_precision, arguments.target_accuracy, arguments.positive_class
    )
    result = calibrate(trained, feed, targets, fits_temperature=not arguments.keep_temperature)

    content["config"]["Metric"].update(result.metric_keys)
    content |= {"evaluation": result.scores, "calibration": trained.task.calibration.describe()}
    with atomic_path(out) as partial:
        torch.save(content, partial)
    if arguments.json:
        print_json(result.account | {"out": str(out)})
        return
    print(
        one_line(f"Wrote {out}. On {result.account['num_samples']:,} samples, with 95% intervals for as many others:")
    )
    for line in _lines(result.account):
        print(one_line(f"  {line}"))


def _lines(account: dict[str, Any]) -> Iterator[str]:
    before, after = account["calibration_error"].values()
    yield f"Temperature {account['temperature']:.3f}. Calibration error {before:.2%} before, {after:.2%} now."
    for label, rates in account.get("thresholds", {}).items():
        yield (
            f"{label} from a probability of {rates['threshold']:.4f}: false-positive rate {_shown(rates['fpr'])}, "
            f"true-positive rate {_shown(rates['tpr'])}, precision {_shown(rates['precision'])}."
        )
    if "min_confidence" in account:
        yield (
            f"From a confidence of {account['min_confidence']:.4f}: it answers {_shown(account['answered'])} "
            f"of the images, at {_shown(account['answered_acc'])} right."
        )


def _shown(share: dict[str, Any]) -> str:
    return "{:.2%} [{:.2%}, {:.2%}]".format(share["value"], *share["interval"]) if share["count"] else "undefined"

"""Fit a trained model's temperature, and choose its thresholds or where it abstains, without training."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from typing import Any

from ..errors import UserError, one_line
from ..support.text_files import new_file, user_path
from .options import (
    add_force,
    add_json,
    add_layout,
    add_overrides,
    add_trust,
    layout_options,
    print_json,
    share,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a .pth file, or a run's folder")
    parser.add_argument("data", nargs="?", metavar="DATA", help="images that it was not trained on (default: its Eval)")
    parser.add_argument("--out", required=True, metavar="FILE.pth")
    aims = parser.add_mutually_exclusive_group()
    aims.add_argument("--target-fpr", type=share, metavar="P", help="the most recall within this false-positive rate")
    aims.add_argument("--target-precision", type=share, metavar="P", help="the most recall at this precision")
    aims.add_argument("--target-recall", type=share, metavar="P", help="the fewest false alarms at this recall")
    parser.add_argument("--target-accuracy", type=share, metavar="P", help="abstain, to be right this often")
    sides = parser.add_mutually_exclusive_group()
    sides.add_argument("--positive-class", metavar="NAME", help="the class that is to be detected")
    sides.add_argument("--negative-class", metavar="NAME", help="the one good class: detect any defect, or any other")
    parser.add_argument("--target-unfamiliar", type=share, metavar="P", help="flag this share of such images")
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

    from ..config.paths import contract_paths
    from ..evaluation.calibrating import calibrate
    from ..evaluation.data import read_evaluation_data
    from ..evaluation.novelty import moved_limit
    from ..evaluation.operating_points import Targets
    from ..experiment.loading import is_config, open_model
    from ..handlers.storage.atomic_file import atomic_path
    from ..models.weights import read_checkpoint
    from ..support.run_names import model_file_at
    from ..tasks.targets import RateTarget

    file = model_file_at(user_path(arguments.model))
    content = {} if is_config(file) or file.suffix == ".onnx" else read_checkpoint(file, "The model file")
    if "task" not in content:
        raise UserError(f"calibrate takes a .pth file that train wrote, and {file} is none. Name one, and then export.")
    trained = open_model(file, arguments.overrides, arguments.trust_code, reads_data=True)
    feed = read_evaluation_data(trained, arguments.data, only_new=True, **layout).main_set
    rate = RateTarget(arguments.target_fpr, arguments.target_precision, arguments.target_recall)
    targets = Targets(rate, arguments.target_accuracy, arguments.positive_class, arguments.negative_class)
    result = calibrate(trained, feed, targets, fits_temperature=not arguments.keep_temperature)
    metric = content["config"]["Metric"] | result.metric_keys
    content["config"]["Metric"] = {k: v for k, v in metric.items() if v is not None or k not in result.metric_keys}
    # It is calibrated for the decoding that -o has set.
    content["config"]["PostProcess"] = trained.task.stored_config()["PostProcess"]
    content["task"] = trained.task.describe()
    contract_paths(content["config"], out.parent, hides_home=True)
    content |= {"evaluation": result.scores, "calibration": trained.task.calibration.describe()}
    if arguments.target_unfamiliar or (trained.novelty and arguments.data):
        content["novelty"], account = moved_limit(trained, feed.maker.samples, arguments.target_unfamiliar)
        result.account.update(account)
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
    if "novelty_limit" in account:
        yield "Unfamiliar above a novelty of {after:.3f}, which was {before:.3f}.".format(**account["novelty_limit"])
    if "min_confidence" in account:
        alarms = f" That leaves aside the {account['alarms']:,} alarms, which are never withheld." * bool(
            account["alarms"]
        )
        yield (
            f"From a confidence of {account['min_confidence']:.4f}: it answers {_shown(account['answered'])} "
            f"of the images, at {_shown(account['answered_acc'])} right.{alarms}"
        )


def _shown(share: dict[str, Any]) -> str:
    return "{:.2%} [{:.2%}, {:.2%}]".format(share["value"], *share["interval"]) if share["count"] else "undefined"

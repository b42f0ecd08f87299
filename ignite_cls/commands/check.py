"""Examine a config's data and model before training."""

from __future__ import annotations

import argparse
from dataclasses import asdict
from typing import Any

from ..errors import UserError, listed
from ..support.console import printable
from ..support.findings import Findings
from ..support.run_names import BATCH_PICTURE
from ..support.text_files import user_path
from .options import add_config, add_json, config_of, print_json

HIDDEN_RECORDS = ("finding",)  # they are listed at the end


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser)
    parser.add_argument("--overfit", action="store_true", help="also show that one batch can be learnt")
    add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    findings, facts = Findings(), dict[str, Any]()
    try:
        _examine(arguments, findings, facts)
    except UserError as error:
        if str(error) != "\n".join(findings.errors):
            findings.error("config", str(error))
    if arguments.json:
        print_json({"ok": not findings.errors, "findings": [asdict(finding) for finding in findings.found], **facts})
    else:
        _print(findings, facts)
    return 2 if findings.errors else 0


def _examine(arguments: argparse.Namespace, findings: Findings, facts: dict[str, Any]) -> None:
    config = config_of(arguments)
    from ..diagnostics.image_checks import check_images
    from ..diagnostics.one_batch import overfit_one_batch, save_batch_picture
    from ..experiment.build import build_experiment
    from ..handlers.core.handler import stage_of
    from ..handlers.core.plain_values import plain
    from ..training.trainer import build_trainer

    experiment = build_experiment(config, findings=findings)
    facts["samples"] = {title: digest["samples"] for title, digest in experiment.data_digests.items()}
    if class_counts := experiment.task.class_counts:
        facts["class_counts"] = class_counts
    if class_counts and not experiment.task.tag_reader:
        facts["majority_baseline"] = {title: max(c.values()) / sum(c.values()) for title, c in class_counts.items()}
    build_trainer(experiment, lambda handler: stage_of(handler) == "prepare")
    check_images(experiment)
    picture = user_path(config.settings.output_dir) / BATCH_PICTURE
    save_batch_picture(experiment, picture)
    facts["batch_picture"] = str(picture)
    if arguments.overfit:
        facts["overfit"] = plain(overfit_one_batch(experiment))


def _print(findings: Findings, facts: dict[str, Any]) -> None:
    lines = []
    for title, counts in facts.get("class_counts", {}).items():
        by_size = sorted(counts.items(), key=lambda entry: -entry[1])
        lines.append(f"{title} classes: {listed((f'{name} {count:,}' for name, count in by_size), 20)}")
        if baseline := facts.get("majority_baseline"):
            lines.append(f"{title} majority baseline: '{by_size[0][0]}' every time scores {baseline[title]:.1%}")
    if "batch_picture" in facts:
        lines.append(f"One batch as the network sees it: {facts['batch_picture']}")
    if (overfit := facts.get("overfit")) and overfit["acc"] > 0.999:
        lines.append(
            f"One batch of {overfit['samples']} was learnt in {overfit['steps']} steps: "
            f"loss {overfit['first_loss']:.3g} -> {overfit['loss']:.3g}."
        )
    lines += [f"{finding.level.capitalize()}: {finding.message}" for finding in findings.found]
    errors = len(findings.errors)
    lines.append(
        f"Errors: {errors}. Warnings: {len(findings.found) - errors}." if findings.found else "Nothing is wrong."
    )
    print("\n".join(map(printable, lines)))

"""Find likely wrong labels, near-duplicates and outliers in a config's data. It changes no label."""

from __future__ import annotations

import argparse
import shlex

from ..errors import listed, one_line
from ..support.text_files import new_file, user_path
from .options import add_config, add_force, add_json, config_of, print_json, target_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser)
    parser.add_argument("--out", metavar="FOLDER", help="for its three files (default: audit in output_dir)")
    parser.add_argument(
        "--pretrained",
        metavar="NAME|FILE|none",
        help="the model that judges (default: the config's, or the best to be had)",
    )
    add_force(parser)
    add_json(parser)


def run(arguments: argparse.Namespace) -> None:
    config = config_of(arguments)
    folder = user_path(arguments.out or user_path(config.settings.output_dir) / "audit")
    table, page, leave_out = (
        new_file(folder / name, arguments.force) for name in ("audit.csv", "audit.html", "leave_out.csv")
    )
    from ..audit import outputs
    from ..audit.auditing import audit

    found = audit(config, arguments.pretrained)
    left_out = outputs.to_leave_out(found)
    title = f"Audit of {user_path(target_of(arguments)).name}"
    texts = {table: outputs.table_of(found), page: outputs.page_of(found, title), leave_out: outputs.list_of(left_out)}
    for file, text in texts.items():
        file.write_text(text, encoding="utf-8", errors="backslashreplace", newline="")
    if arguments.json:
        lists = {
            name: [*map(outputs.record_of, getattr(found, name))] for name in ("suspects", "duplicates", "outliers")
        }
        files = {"csv": str(table), "page": str(page), "leave_out": str(leave_out)}
        print_json({"num_samples": len(found.samples), "model": found.model, **lists, **files})
        return
    across, torn = (
        sum(getattr(each, name) for each in found.duplicates) for name in ("crosses_splits", "has_two_labels")
    )
    spared = outputs.spared_classes(found)
    kept = (
        f"Not offered for leaving out, as over a third of the class would go: {listed(spared)}. Look at them yourself."
    )
    for line in (
        f"Audited {len(found.samples):,} images" + (f" with {found.model}." if found.model else "."),
        f"Suspect labels: {len(found.suspects):,}. Outliers: {len(found.outliers):,}.",
        f"Near-duplicates: {len(found.duplicates):,}, of which {across:,} across splits and {torn:,} under two labels.",
        f"Look at {page}. All of them are in {table}.",
        *[kept] * bool(spared),
        f"To train without the worst {len(left_out):,}: -o {shlex.quote(f'Train.dataset.leave_out={leave_out}')}",
    ):
        print(one_line(line))

"""Whether printed scores hold on new data, and what grouping costs: python -m benchmarks.honest_scores [NAME...]"""

from __future__ import annotations

import json
import sys
import time
from pathlib import Path

import numpy as np

from .decisions import label_file, thumbnails
from .harness import command, data, peak_mb, row, run_chosen
from .pretrained import output_of, unedited


def estimates() -> None:
    """init and train see only the training folder."""
    for name in ("tiles", "steel", "malaria"):
        model = unedited(name, data(name) / "train", "acc")
        printed = json.loads(model.with_name("summary.json").read_text())["estimate"]["acc"]
        tested = json.loads(output_of(command("eval", model, data(name) / "test", "--json")))["acc"]
        interval = "{value:.3f} [{low:.3f}, {high:.3f}], from {count} pictures in {groups} groups".format(**printed)
        row(name, f"printed {interval}", f"test {tested:.3f}")


def group(labels: str) -> None:
    """For a process of its own, whose peak memory is then that of grouping."""
    from ignite_cls.data.grouping.fingerprints import fingerprints_of
    from ignite_cls.data.grouping.groups import GroupFinder
    from ignite_cls.data.samples import Part, Samples
    from ignite_cls.data.sources.label_files import LabelFile

    source, started = LabelFile(Path(labels)), time.perf_counter()
    samples = Samples([Part(source, np.arange(len(source)))])
    groups = GroupFinder(samples, fingerprints_of(samples), are_classes=True).all_groups()
    print(json.dumps({"seconds": time.perf_counter() - started, "groups": groups.count, "peak_mb": peak_mb()}))


def grouping() -> None:
    """Ten turns and crops of each of 2,000 of CIFAR-10's pictures, and of 20,000. Then those 20,000 alone."""
    rows, seconds = thumbnails(200_000), []
    code = "import sys; from benchmarks.honest_scores import group; group(sys.argv[1])"
    few = [each for index, each in enumerate(rows) if index % 20_000 < 2000]
    for chosen in (few, rows, few, rows[:20_000]):
        result = json.loads(output_of([sys.executable, "-c", code, str(label_file(chosen))]))
        row(f"{len(chosen):,} pictures", "{groups:,} groups | {seconds:.0f} s | {peak_mb:,.0f} MB".format(**result))
        seconds.append(result["seconds"])
    row("Ten times the pictures", f"{2 * seconds[1] / (seconds[0] + seconds[2]):.1f} times as long")


if __name__ == "__main__":
    run_chosen([estimates, grouping])

"""Tell the files that a run wrote from others in its folder."""

from __future__ import annotations

import io
import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..config.yaml_text import parse_yaml
from ..data.samples import SEEN
from ..errors import UserError
from ..experiment.splits import Splits
from ..support.csv_output import row_writer
from ..support.run_names import CONFIG_NAMES, SAMPLE_IMAGE, SAMPLE_IMAGES, stored_config_in, was_written_by_a_run

GROUPS = "run_groups.csv"
_PLAIN_NAMES = re.compile(
    r"(latest|latest\.previous|best|epoch_\d+|iter_\d+_\d+)\.pth|events\.out\.tfevents\..*\.ignite_cls"
    r"|train\.log|metrics\.jsonl|summary\.json|net_info\.json|skipped\.jsonl|run_groups\.csv"
)
_AVERAGE_FILE = re.compile(r"best_(?P<best>.+)\.pth|(?P<numbered>.+)_epoch_\d+\.pth")
_CONFIG_FILE = re.compile(rf"({'|'.join(Path(name).stem for name in CONFIG_NAMES)})(\.\d+)?\.yml")


def read_summary(folder: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError):
        if isinstance(summary := json.loads((folder / "summary.json").read_bytes()), dict):
            return summary
    return {}


def groups_table(splits: Splits) -> str:
    """For the user: each sample's split and group, where any are grouped or held out. Empty if not."""
    listed = [(splits.training.title, splits.training.samples)] if splits.training else []
    listed += [(split.title, split.whole or split.samples) for split in splits.scored]
    text = io.StringIO()
    write = row_writer(text)
    for title, samples in listed:
        if samples.parts and all(part.group_ids is not None and not part.source.is_generated for part in samples.parts):
            for (source, row), group in zip(samples, samples.group_ids().tolist(), strict=True):
                write((source.name(row), title, "not new" if group == SEEN else f"{title}-{group}"))
    rows = text.getvalue().encode(errors="backslashreplace").decode()
    return f"path,split,group\r\n{rows}" if rows else ""


def files_with_run_names(folder: Path) -> list[Path]:
    """What a run of ours wrote there, if one has begun there, and otherwise what it would overwrite."""
    averages = _average_names(folder)

    def is_run_file(path: Path) -> bool:
        if found := _AVERAGE_FILE.fullmatch(path.name):
            return (found["best"] or found["numbered"]) in averages
        if _CONFIG_FILE.fullmatch(path.name):
            return was_written_by_a_run(path)
        return bool(_PLAIN_NAMES.fullmatch(path.name)) or (path.name == SAMPLE_IMAGES and holds_only_samples(path))

    return sorted(filter(is_run_file, folder.iterdir()))


def holds_only_samples(folder: Path) -> bool:
    """Whether it is a real folder with nothing but the pictures that a run saves to try its model on."""
    is_folder = folder.is_dir() and not folder.is_symlink()
    return is_folder and all(SAMPLE_IMAGE.fullmatch(file.name) for file in folder.iterdir())


def _average_names(folder: Path) -> set[str]:
    """The usual one, those that the run has scored, and those that its handlers may go by."""
    names = {"ema", *(key.removeprefix("best_") for key in read_summary(folder) if key.startswith("best_"))}
    if path := stored_config_in(folder):
        with suppress(UserError, TypeError, KeyError):  # someone has edited it
            names.update(parse_yaml(path.read_text(encoding="utf-8", errors="replace"), str)["Handlers"])
    return names

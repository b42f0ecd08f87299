"""What a report knows of one run."""

from __future__ import annotations

import json
import logging
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..config.loading import load_config
from ..config.paths import contract_paths
from ..config.section import flatten, to_plain
from ..data.leaving_out import hide_left_out
from ..data.samples import Samples
from ..errors import UserError, listed
from ..evaluation.data import read_evaluation_data
from ..evaluation.sample_results import score_with_samples
from ..experiment.loading import open_model
from ..formats.versions import require_readable
from ..inference.ensemble import Model
from ..support.run_names import stored_config_in
from ..support.text_files import missing_path
from ..tasks.base import Task
from ..tasks.results import SampleResult

logger = logging.getLogger(__name__)


@dataclass
class Run:
    name: str
    settings: dict[str, Any]
    summary: dict[str, Any]
    records: list[dict[str, Any]]
    scores: dict[str, Any]
    task: Task | None = None
    data: Samples | None = None
    samples: list[SampleResult] = field(default_factory=list)
    data_title: str = ""
    """Which samples were scored."""
    problem: str | None = None
    """Why there are no samples."""
    estimate: dict[str, Any] = field(default_factory=dict)
    model: Model | None = None
    """For the heatmaps of its worst errors, which get so many seconds."""
    heatmap_seconds: float = 20


def read_records(folder: Path) -> list[dict[str, Any]]:
    """The lines of ``metrics.jsonl``, less one that a running or killed run has half written."""
    path, records = folder / "metrics.jsonl", []
    for number, line in enumerate(path.read_bytes().splitlines(keepends=True) if path.is_file() else (), 1):
        try:
            records += [json.loads(line)] if line.strip() else []
        except ValueError:
            if line.endswith(b"\n"):
                raise UserError(f"{path}:{number}: the line is not JSON. Correct or delete it.") from None
    return records


def read_run(folder: Path, name: str, data: str | None, trust_code: bool) -> Run:
    """Also scores the run's best model again, for what it says of each sample."""
    if not folder.exists():
        raise UserError(missing_path(folder, "The run folder"))
    config = stored_config_in(folder) or folder / "config.yml"
    if not config.is_file():
        raise UserError(f"{folder} is not a run's folder: it has no config.yml. Name a Global.output_dir.")
    try:
        summary = json.loads((folder / "summary.json").read_bytes()) if (folder / "summary.json").is_file() else {}
    except ValueError:
        raise UserError(f"{folder / 'summary.json'} is not JSON. Delete it; the report can do without.") from None
    require_readable("summary", summary.get("format_version", 1), folder)
    settings = to_plain(load_config(config), keeps_paths=True)
    hide_left_out(settings)  # a page gets passed on
    contract_paths(settings, Path.cwd(), hides_home=True)
    run = Run(name, flatten(settings), summary, read_records(folder), summary.get("best") or {})
    run.estimate = summary.get("estimate") or {}
    try:
        trained = open_model(folder, trust_code=trust_code)
        set_name, feed = next(iter(read_evaluation_data(trained, data).sets.items()))
        run.scores, run.samples = score_with_samples(trained, feed, set_name, keep_logits=True)
        run.task, run.data, run.model = trained.task, feed.maker.samples, trained.for_inference(name)
        # The run's own estimate allows for its Eval data having chosen the model.
        run.estimate = run.estimate if data is None and run.estimate else run.scores["estimate"]
        sources = listed(dict.fromkeys(os.path.basename(part.source.title) for part in run.data.parts), 3)
        is_held_out = data is None and (trained.config.eval.split or trained.config.eval.uses_folds)
        run.data_title = f"the held-out part of {sources}" if is_held_out else sources
    except UserError as error:
        if data is not None:
            raise
        run.problem = "Its samples could not be scored, so only the logged figures are shown."
        logger.warning("%s: %s %s Pass --data if the data has moved.", name, run.problem, error)
    return run

"""``fit`` from Python."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from time import monotonic
from typing import Any

from ..autoconfig.config import hints_of
from ..autoconfig.training_data import Project
from ..runtime.launch import launch
from ..selection.fitting import run_fit
from ..selection.job import Job
from ..support.console import console_log
from ..support.durations import seconds_of


def fit(
    data: str | Path,
    out: str | Path,
    *,
    time: str | float | None = None,
    max_latency: str | float | None = None,
    pretrained: str | Sequence[str] = (),
    from_model: str | Path | None = None,
    unlabelled: str | Path | None = None,
    **reading: Any,
) -> dict[str, Any]:
    """Find the best model for the data as the ``fit`` command does, and return the summary.

    Under torchrun, call it on every rank. It raises ``UserError`` for a mistake in the options or the data.

    Args:
        time: Seconds, or a text such as ``"2m"``. So is ``max_latency``.
        from_model: What the command calls ``--from``.
        reading: The command's other options, such as ``task``, ``layout`` and ``group_column``.
    """
    job = job_of(monotonic(), data, out, time, max_latency, pretrained, from_model, unlabelled, reading)
    with console_log(sys.stdout, unless_configured=True):
        return launch(partial(run_fit, job), "auto")


def job_of(
    started: float,
    data: str | Path,
    out: str | Path,
    time: str | float | None,
    max_latency: str | float | None,
    pretrained: str | Sequence[str],
    from_model: str | Path | None,
    unlabelled: str | Path | None,
    reading: dict[str, Any],
) -> Job:
    return Job(
        Path(os.path.abspath(os.path.expanduser(data))),
        Project.of(Path(out).expanduser().resolve(), data, out),
        hints_of(**reading),
        None if time is None else seconds_of(time, "--time"),
        None if max_latency is None else seconds_of(max_latency, "--max-latency"),
        (pretrained,) if isinstance(pretrained, str) else tuple(pretrained),
        None if from_model is None else str(from_model),
        None if unlabelled is None else os.path.abspath(os.path.expanduser(unlabelled)),
        started,
    )

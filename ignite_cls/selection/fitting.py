"""One launch of ``fit``, on one rank."""

from __future__ import annotations

import logging
from contextlib import suppress
from typing import Any

from ..autoconfig.config import Planner, named_start, reads_text
from ..autoconfig.stacks import member_sizes
from ..data.grouping.record import listing_digest
from ..errors import UserError, one_line
from ..models.members import Member
from ..models.stack_starts import LIBRARIES, start_weights
from ..runtime.launch import on_main
from ..support.durations import spelt
from ..training.run_files import read_summary
from ..training.run_folder import RunFolder
from .distilling import pool_in
from .earlier import Earlier
from .folder import FitFolder, digest_of
from .job import Clock, Job, default_seconds
from .one_recipe import fit_one_recipe
from .search import NoStart
from .stack_fit import StackFit
from .starts import download

logger = logging.getLogger(__name__)


def run_fit(job: Job) -> dict[str, Any]:
    """The summary."""
    if job.unlabelled and not job.max_latency:
        raise UserError("--unlabelled lets a slow model teach a quick one. Say how quick with --max-latency.")
    earlier = Earlier.at(job.earlier) if job.earlier else None
    backbones, whole_models = _named_starts(job, earlier)
    planner = _planner(job, earlier, whole_models, cross_validates=not whole_models)
    is_text = not planner.classes
    if is_text and backbones:
        raise UserError(f"{backbones[0]} reads no text. Name a PP-OCR recogniser, or pass --task.")
    clock = Clock(job.seconds or default_seconds(len(planner.data.train.labels), is_text), job.started)
    logger.info("Fitting for at most %s: %s.", spelt(clock.seconds), planner.description)
    for line in planner.account():
        logger.info("  %s", one_line(line))
    for name in backbones:  # a wrong name is told before the folder is taken
        download(name, clock)
        start_weights(Member(name, member_sizes(planner.data)[0]))

    folder, lock = FitFolder(job.out), RunFolder(str(job.out))
    on_main(lock.lock)
    try:
        folder.claim(_identity(job, planner, earlier))
        if (summary := on_main(lambda: read_summary(job.out))).get("fit"):
            logger.info("%s is finished. To search again, choose another --out.", job.out)
            return summary
        if not whole_models and not is_text:
            with suppress(NoStart):
                return StackFit(job, planner, clock, folder, earlier, backbones).run()
            planner = _planner(job, earlier, [], cross_validates=False)
    finally:
        lock.unlock()
    if job.max_latency:
        raise UserError(
            "--max-latency is for a search among pretrained classifiers from timm or hf, and there is none for text, "
            "from a model file or with no start at hand. Leave it out."
        )
    return fit_one_recipe(planner, clock, folder)


def _named_starts(job: Job, earlier: Earlier | None) -> tuple[list[str], list[str]]:
    """The backbones that are named for a search, and the whole models that are named to be trained on. Never both."""
    names = [named_start(name)[0] for name in job.pretrained]
    if earlier and not earlier.members:
        names.append(earlier.file)
    backbones = [name for name in names if name.startswith(LIBRARIES) and not reads_text(name)]
    whole_models = [name for name in names if name not in backbones]
    if whole_models and (backbones or (earlier and earlier.members)):
        raise UserError(f"{whole_models[0]} cannot be combined with other starts. Name it alone.")
    return backbones, whole_models


def _planner(job: Job, earlier: Earlier | None, starts: list[str], cross_validates: bool) -> Planner:
    hints = earlier.added_to(job.hints) if earlier else job.hints
    extend = earlier.data.joined_with if earlier and earlier.data else None
    return Planner(job.data, job.project, hints, starts, cross_validates, extend)


def _identity(job: Job, planner: Planner, earlier: Earlier | None) -> str:
    """A digest of all that the result depends on, but for the time."""
    sets = [*planner.all_samples, *([pool_in(job.unlabelled)] if job.unlabelled else [])]
    contents = [(listing_digest(samples), samples.content_digest()) for samples in sets]
    start = earlier and (earlier.file, earlier.members, earlier.recalls)
    return digest_of(contents, job.hints, job.max_latency, job.pretrained, start)

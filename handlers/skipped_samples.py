"""Account for files that turn out unreadable in mid-run."""

from __future__ import annotations

import hashlib
import json
import logging
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ignite.engine import Engine, Events

from .core.collective import ask_all_ranks, gather, rank
from .core.errors import DataError
from .core.handler import Handler
from .core.limits import require_range
from .storage.atomic_file import write_text

logger = logging.getLogger(__name__)


class SkippedSamples(Handler):
    """Names each sample that the loader passed over, lists them in ``skipped.jsonl``, and raises past ``budget``.

    A batch reports them as ``batch["skipped"]``, a mapping from sample to reason. All ranks must run it.

    Example:
        >>> import tempfile
        >>> trainer = Engine(lambda engine, batch: None)
        >>> skipped = SkippedSamples(tempfile.mkdtemp(), budget=10)
        >>> skipped.attach(trainer)
        >>> _ = trainer.run([{"skipped": {"a.jpg": "the file is empty"}}])
        >>> print(skipped.path.read_text(), end="")
        {"sample": "a.jpg", "reason": "the file is empty"}
    """

    stage = "prepare"
    is_detachable = True
    changeable_options = ("budget", "output_dir")

    def __init__(self, output_dir: str | Path, budget: int = 10) -> None:
        require_range(0, budget=budget)
        self.path, self.budget = Path(output_dir) / "skipped.jsonl", budget
        self._reasons: dict[str, str] = {}
        self._digests: set[str] = set()
        """Of the samples' names. A checkpoint may be passed on, so it holds only these."""

    def attach(self, engine: Engine) -> None:
        super().attach(engine)
        engine.add_event_handler(Events.ITERATION_STARTED, self._ask)
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._note)

    def _ask(self, engine: Engine) -> None:
        """The ranks' answers travel while the step runs."""
        batch = engine.state.batch
        reported: Mapping[str, str] = batch.get("skipped", {}) if isinstance(batch, Mapping) else {}
        self._new = {sample: reason for sample, reason in reported.items() if _digest(sample) not in self._digests}
        self._has_any_rank_news = ask_all_ranks(bool(self._new))

    def _note(self, engine: Engine) -> None:
        if not self._has_any_rank_news():
            return
        for found in gather(self._new):
            for sample, reason in found.items():
                logger.warning("Passing over %s: %s.", sample, reason)
            self._reasons.update(found)
            self._digests.update(map(_digest, found))
        if rank() == 0:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            records = ({"sample": sample, "reason": reason} for sample, reason in self._reasons.items())
            write_text(self.path, "".join(json.dumps(record) + "\n" for record in records))
        if len(self._digests) > self.budget:
            raise DataError(
                f"{len(self._digests)} training images are unreadable, more than the budget of {self.budget}; "
                f"{self.path} lists them. Mend them, or raise the budget (Global.max_lost_share in a config)."
            )

    def state_dict(self) -> dict[str, Any]:
        return {"digests": sorted(self._digests)}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._reasons = dict(state.get("reasons", {}))  # release 0.1.0 stored the names
        self._digests = {*state.get("digests", ()), *map(_digest, self._reasons)}
        with suppress(OSError, ValueError, LookupError, TypeError):  # the list is only for the user
            records = map(json.loads, self.path.read_text(encoding="utf-8").splitlines())
            self._reasons |= {x["sample"]: x["reason"] for x in records if _digest(x["sample"]) in self._digests}


def _digest(name: str) -> str:
    return hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()[:16]

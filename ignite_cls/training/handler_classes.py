"""Find a handler's class, and read what it declares."""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from .. import handlers
from ..config.components import find, is_import_path
from ..config.schema import Config
from ..config.section import Section
from ..config.shorthand import handler_sections
from ..evaluation.against_start import AgainstStart
from ..evaluation.cross_fitting import CrossFitting
from ..handlers.core.handler import stage_of
from .frozen_features import FrozenFeatures
from .linear_head import LinearHead
from .novelty import DescribeFeatures
from .rehearsal import Rehearsal


def handler_class(section: Section) -> Any:
    known = {name: kind for name in handlers.__all__ if hasattr(kind := getattr(handlers, name), "stage")}
    del known["ResumableLoader"]  # a config's data is resumable as it is
    own = (AgainstStart, CrossFitting, DescribeFeatures, FrozenFeatures, LinearHead, Rehearsal)
    known |= {kind.__name__: kind for kind in own}
    return find(section, known, "handler")


@dataclass(frozen=True)
class ResumeRules:
    """A handler's class attributes of the same names."""

    changeable_options: Sequence[str] = ()
    is_detachable: bool = False
    """Whether it may be added to a run under way, or removed from one."""
    ends_runs: bool = False
    """Whether it stops runs for good, so that a change to it lets such a run go on."""

    @classmethod
    def of(cls, section: Section) -> ResumeRules:
        factory = handler_class(section)
        can_train = {"model", "optimizer"} & inspect.signature(factory).parameters.keys()
        only_watches = stage_of(factory) in ("log", "stop") and not can_train
        return cls(
            list(getattr(factory, "changeable_options", ())),
            bool(getattr(factory, "is_detachable", only_watches)),
            bool(getattr(factory, "ends_runs", False)),
        )


def rules_to_store(config: Config) -> dict[str, Any]:
    """Those of the imported handlers, for a checkpoint's ``run``."""
    sections = handler_sections(config, has_evaluation=False)
    rules = {key: asdict(ResumeRules.of(each)) for key, each in sections.items() if is_import_path(each["name"])}
    return {"handler_rules": rules} if rules else {}


def stored_rules(checkpoint: Mapping[str, Any], key: str) -> ResumeRules:
    return ResumeRules(**checkpoint["run"].get("handler_rules", {}).get(key, {}))

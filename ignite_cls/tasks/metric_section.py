"""Read the ``Metric`` section: a task's own options, or an imported metric."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ignite.metrics import Metric

from ..config.components import construct, find, is_import_path
from ..config.section import Section

METRIC_KEYS = ("name", "main_indicator", "mode", "every_batches", "target_accuracy")


def own_metric(section: Section) -> tuple[str, Metric] | None:
    """The Ignite metric that ``Metric.name`` imports, with the name under which it reports."""
    if not is_import_path(str(section.get("name") or "")):
        return None
    factory = find(section, {}, "metric")
    return factory.__name__, construct(factory, section, ignored=METRIC_KEYS)


def metric_options(section: Section, schema: type, names: Sequence[str]) -> Any:
    """The task's own keys of ``Metric``, whose ``name`` may be one of ``names``."""
    if is_import_path(str(section.get("name") or "")):
        return schema()
    if section.get("name"):
        find(section, dict.fromkeys(names), "metric")
    return construct(schema, section, ignored=METRIC_KEYS)

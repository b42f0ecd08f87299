"""Tasks by name."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..config.components import find
from ..config.schema import Config, resolve
from ..support.findings import Findings
from .base import Task
from .classification.task import Classification
from .multi_label.task import MultiLabel
from .recognition.borrowed import leaves_network_to_weights
from .recognition.openocr.names import foreign_components
from .recognition.openocr.task import OpenOcrRecognition
from .recognition.task import Recognition

TASKS = {task.kind: task for task in (Classification, MultiLabel, Recognition)}


def task_class(config: Config) -> type[Task]:
    """The one that ``Global.task`` names. Without it, the ``Architecture`` tells."""
    if (
        config.settings.task in (None, Recognition.kind)
        and "name" not in config["Architecture"]
        and foreign_components(config)
    ):
        return OpenOcrRecognition
    if config.settings.task is None:
        return (
            Recognition
            if config["Architecture"].get("Encoder") or leaves_network_to_weights(config)
            else Classification
        )
    found = find(config["Global"], TASKS, "task", key="task")
    if not isinstance(found, type) or not issubclass(found, Task):
        raise config.settings.error("a task of your own must be a subclass of ignite_cls.tasks.base.Task.", "task")
    return found


def with_task_defaults(config: Config) -> Config:
    draft = config.copy()
    task_class(config).fill_defaults(draft)
    return resolve(draft)


def task_for(config: Config, findings: Findings, stored: Mapping[str, Any] | None = None) -> Task:
    """``stored`` is a model file's description of its labels."""
    return task_class(config)(with_task_defaults(config), findings, stored)

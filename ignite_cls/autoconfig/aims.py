"""What a new config trains and chooses for: rare classes too, and the targets of the model that it starts from."""

from __future__ import annotations

from dataclasses import replace

from ..config.yaml_text import dump_yaml
from ..errors import listed
from ..evaluation.estimate import RARE_SHARE
from ..experiment.trained_model import TrainedModel
from ..tasks.targets import lasting_targets
from .recipe import Recipe
from .training_data import TrainingData


def with_aims(recipe: Recipe, data: TrainingData, start: TrainedModel | None) -> Recipe:
    """The recipe, with notes that tell the user."""
    lines, counts = list(recipe.notes), data.train.class_counts
    largest = max(counts.values(), default=0)
    rare = [f"{name} {count:,}" for name, count in counts.most_common()[::-1] if count <= RARE_SHARE * largest]
    if data.train.kind != "text":
        recipe = replace(recipe, handlers={**recipe.handlers, "novelty": True})
    if data.train.kind == "classes" and rare:
        # Smoothing would tell the model that every common sample is partly of the rare class.
        loss, metric = {"logit_adjustment": 1}, {**recipe.metric, "main_indicator": "balanced_acc"}
        recipe = replace(recipe, loss=loss, metric=metric)
        lines.append(
            f"Rare classes: {listed(rare)}, against {largest:,}. Every class counts the same in training "
            "(logit_adjustment) and in choosing the best model (balanced_acc)."
        )
    if start and data.validation and (start.task.tag_reader is None) == (data.train.kind != "tags"):
        labels = start.task.labels if data.train.kind == "text" else counts
        if targets := lasting_targets(start.config["Metric"], start.task.labels, labels):
            recipe = replace(recipe, metric={**recipe.metric, **targets})
            lines.append(
                f"Targets: as its start did, it chooses its threshold or limit for {dump_yaml(targets, inline=True)}."
            )
    return replace(recipe, notes=lines)

"""Go on from a model that was trained with this package."""

from __future__ import annotations

from dataclasses import replace

from ...config.section import to_plain
from ...experiment.trained_model import TrainedModel
from .recipe import Job, Recipe, indented, setting
from .recogniser import label_settings
from .trial import Trial


def own_model_recipe(job: Job, file: str, trained: TrainedModel, characters: list[str] | None) -> Recipe:
    """All of it is trained, with the preprocessing in its file. ``characters`` are those of a recogniser's labels."""
    architecture = to_plain(trained.config["Architecture"].without("num_classes")) | {"pretrained": file}
    architecture.get("Decoder", {}).pop("out_channels", None)
    if not str(architecture.get("name")).startswith("timm:"):  # whose position tables may be made for that size
        architecture.pop("input_size", None)
    epochs = job.epochs_for(300, 3, 20)
    seconds = Trial.of(job, architecture).plain_run_seconds(job, epochs)
    is_small = sum(parameter.numel() for parameter in trained.model.parameters()) < 5e6
    settings = [
        setting("epoch_num", epochs),
        setting("eval_at_start", True, "the start stays the best model unless training beats it"),
    ]
    sections = [
        "Architecture:",
        *indented([setting(*entry) for entry in architecture.items()]),
        setting("Optimizer", {"name": "AdamW", "lr": 1e-3 if is_small else 5e-5, "weight_decay": 0.05}),
        "LRScheduler: {name: LinearLR, warmup_epoch: 0.5}",
    ]
    recipe = Recipe(f"{file}, training all of it", seconds, settings, sections)
    if characters is None:
        return recipe
    has_space = " " in trained.task.labels or any(" " in label for label in job.train.labels)
    return replace(
        recipe,
        settings=[*settings, setting("use_space_char", has_space), *label_settings(job)],
        dictionary=[label for label in dict.fromkeys([*trained.task.labels, *characters]) if label != " "],
    )

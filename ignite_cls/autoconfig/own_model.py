"""Go on from a model that was trained with this package."""

from __future__ import annotations

from dataclasses import replace

from ..config.section import to_plain
from ..experiment.trained_model import TrainedModel
from .probe import Probe
from .recipe import Optimizer, Recipe
from .recogniser import label_settings
from .training_data import TrainingData


def own_model_recipe(data: TrainingData, file: str, trained: TrainedModel, characters: list[str] | None) -> Recipe:
    """All of it is trained, with the preprocessing in its file. ``characters`` are those of a recogniser's labels."""
    architecture = to_plain(trained.config["Architecture"].without("num_classes")) | {"pretrained": file}
    architecture.get("Decoder", {}).pop("out_channels", None)
    if not str(architecture.get("name")).startswith("timm:"):  # whose position tables may be made for that size
        architecture.pop("input_size", None)
    epochs = data.epochs_for(300, 3, 20)
    seconds = Probe.of(data, architecture).plain_run_seconds(data, epochs)
    is_small = sum(parameter.numel() for parameter in trained.model.parameters()) < 5e6
    optimizer = Optimizer("AdamW", 1e-3 if is_small else 5e-5, 0.05)
    recipe = Recipe(
        f"{file}, training all of it", seconds, architecture, optimizer, epochs, 0.5, settings={"eval_at_start": True}
    )
    if characters is None:
        return recipe
    has_space = " " in trained.task.labels or any(" " in label for label in data.train.labels)
    return replace(
        recipe,
        settings={**recipe.settings, "use_space_char": has_space, **label_settings(data)},
        dictionary=[label for label in dict.fromkeys([*trained.task.labels, *characters]) if label != " "],
    )

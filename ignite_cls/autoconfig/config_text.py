"""Write a config as YAML, with comments that say why."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from ..config.yaml_text import dump_yaml
from ..errors import one_line

_IN_BLOCKS = ("Global", "Architecture", "Handlers", "Train", "Eval", "Test", "dataset")
_REASONS = {
    "save_epoch_step": "keep only the best and the latest model",
    "max_lost_share": "of entries without an image or a label",
    "class_list_path": "a name for each number",
    "character_dict_path": "has each character of the labels",
    "max_text_length": "the longest label",
    "right_to_left": "false if the labels are stored in the order of the page",
    "eval_at_start": "the start stays the best model unless training beats it",
    "feature_views": "while the backbone is frozen, it sees each image only this often",
    "use_amp": "mixed precision, which this machine has",
    "PostProcess": "the training labels' spelling settles doubtful characters",
    "schedule": "then the whole model, at a lower rate",
    "linear_head": "solved in closed form, so the optimizer and the epochs play no part",
    "split": "this share of Train chooses the best model",
    "group_by": "copies, frames and the like stay on one side",
    "Test": "scored once, with the best model",
    "Decode": "bands count from 1, and white_level is the top of the 16-bit files' range",
    "Resize": "the whole picture at the model's input size, with no crop",
    "RandomResizedCrop": "a random part, at the model's input size",
    "RandomCrop": "a small shift, against learning the images by heart",
    "RandomHorizontalFlip": "remove it if a mirror image has another class",
    "TurnTallText": "rotates vertical crops; true if they read from the bottom up",
    "TrimMargins": "the text fills only a part of the crops",
    "PenAug": "another slant, spacing and stroke",
    "LineResize": "stretch gives narrow writing more frames",
}
"""By a key's or a transform's name."""


def config_text(title: str, sections: Mapping[str, Any], reasons: Mapping[str, str]) -> str:
    """``reasons`` are those that depend on the data, by dotted key."""

    def lines(section: Mapping[str, Any], path: str, indent: str) -> Iterator[str]:
        for key, value in section.items():
            reason = reasons.get(path + key) or _REASONS.get(key)
            comment = f"  # {one_line(reason)}" if reason else ""
            if key in _IN_BLOCKS:
                yield from [""] * (not path) + [f"{indent}{key}:{comment}"]
                yield from lines(value, f"{path}{key}.", f"{indent}  ")
            elif key == "members":
                yield from [f"{indent}{key}:", *(f"{indent}  - {dump_yaml(each, inline=True)}" for each in value)]
            elif key == "transforms":
                yield f"{indent}{key}:{comment}"
                yield from (line for entry in value for line in lines(entry, f"{path}{key}.", f"{indent}  - "))
            else:
                yield f"{indent}{key}: {dump_yaml(value, inline=True)}{comment}"

    head = [f"# {title}. Every other setting has a default.", "# $CONFIG_DIR is the folder of this file."]
    return "\n".join([*head, *lines(sections, "", "")]) + "\n"

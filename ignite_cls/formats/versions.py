"""The version of every stored format, and the way from each older one to the present."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from ..errors import UserError

VERSIONS = {
    **{"config": 2, "summary": 1, "checkpoint": 1, "export": 1},
    **{"network": 2, "language_model": 2, "calibration": 1, "pictures": 1, "novelty": 1},  # entries of those
}
"""What this release writes. Caches are not listed: one of another version is made again."""

_MOVED_MODULES = {
    **{
        f"handlers.{name}": f"handlers.metrics.{name}"
        for name in ("auroc", "class_scores", "detection_scores", "text_scores")
    },
    **{f"data.transforms.{name}": f"images.{name}" for name in ("decoders", "margins", "text_resize", "turning")},
}
"""Of components that a config may name by import path."""


def require_readable(kind: str, version: object, origin: object) -> None:
    """Raise unless this release reads that version of the format."""
    if type(version) is not int:
        raise damaged(origin, kind)
    if version > VERSIONS[kind]:
        raise UserError(
            f"{origin} is from a newer release: its {kind} has version {version}, and this one reads up to "
            f"version {VERSIONS[kind]}. Upgrade ignite_cls."
        )


def damaged(origin: object, entry: str) -> UserError:
    return UserError(f"{origin} is damaged: its entry '{entry}' is not as ignite_cls writes it. Copy it again.")


def present_import_path(name: str) -> str:
    """Where a component of ours is today that a config names by its path in an earlier release."""
    module, _, attribute = name.replace(":", ".").removeprefix("ignite_cls.").rpartition(".")
    if name.startswith("ignite_cls.") and (module, attribute) == ("data.transforms.photo", "FitAndCrop"):
        return "ignite_cls.images.framing.FitAndCrop"  # the rest of its module stayed
    is_moved = name.startswith("ignite_cls.") and module in _MOVED_MODULES
    return f"ignite_cls.{_MOVED_MODULES[module]}.{attribute}" if is_moved else name


def migrate(content: dict[str, Any], kind: str, origin: object) -> None:
    """Bring a ``checkpoint``'s or an ``export``'s content to the present versions, in place."""
    if "format_version" not in content:  # another program's
        return
    require_readable(kind, content["format_version"], origin)
    task = content["task"] if isinstance(content.get("task"), dict) else {}
    for name, holder in (
        ("network", content),
        ("calibration", content),
        ("pictures", content),
        ("novelty", content),
        ("language_model", task),
    ):
        if not (entry := holder.get(name)):
            continue
        try:
            require_readable(name, entry["version"], origin)
            while upgrade := _UPGRADES.get((name, entry["version"])):
                entry = holder[name] = entry | upgrade(entry) | {"version": entry["version"] + 1}
        except (AttributeError, LookupError, TypeError):
            raise damaged(origin, name) from None
    if "pictures" not in content:
        _name_first_bands(content)


def _with_shorter_runs(language_model: Mapping[str, Any]) -> dict[str, Any]:
    """Version 1 counted only the longest run of characters that ends at each place."""
    counts: dict[str, int] = {}
    for run, count in language_model["counts"].items():
        for ending in (run[start:] for start in range(len(run))):
            counts[ending] = counts.get(ending, 0) + count
    return {"counts": counts}


# A network of version 1 lacks only keys that have defaults.
_UPGRADES: dict[tuple[str, int], Callable[[Any], dict[str, Any]]] = {("language_model", 1): _with_shorter_runs}


def _name_first_bands(content: dict[str, Any]) -> None:
    """Before files had ``pictures``, a model learnt from a TIFF file's first three bands without being told to."""
    for key in ("preprocessing", "training_preprocessing"):
        match content.get(key):
            case {"transforms": [dict(decoder), *_]}:
                decoder.update(
                    {name: {"bands": [1, 2, 3], **own} for name, own in decoder.items() if isinstance(own, dict)}
                )

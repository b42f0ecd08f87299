"""From files and ``-o`` overrides to one merged config."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..errors import UserError
from ..support.text_files import missing_path, read_lines, user_path
from .paths import expand_paths
from .schema import Config, resolve
from .section import Section, to_plain
from .yaml_text import dump_yaml, parse_yaml

logger = logging.getLogger(__name__)

RECIPES = Path(__file__).parents[1] / "configs"
MAX_CONFIG_BYTES = 1 << 20
MAX_CONFIG_FILES = 64

ConfigSource = str | Path | Mapping[str, Any]
Overrides = Sequence[str] | Mapping[str, Any]

# Setting a key of one group drops the inherited keys of the others, as a new name drops a component's options.
_ALTERNATIVES = {
    "Architecture": ({"name", "pretrained", "input_size"}, {"Encoder", "Decoder", "Transform"}),
    "Eval": ({"split"}, {"folds", "fold"}, {"dataset"}),
}


def load_config(source: ConfigSource, *override_layers: Overrides) -> Config:
    """The checked config, with its defaults filled in. Each layer is ``KEY=VALUE`` strings, or a dict."""
    if isinstance(source, Mapping):
        config = _with_bases(source.copy() if isinstance(source, Section) else Section.of(source), Path(), (), [])
    else:
        config = _read(_find(user_path(source), str(source)), (), [])
    for overrides in override_layers:
        config = merge(config, parse_overrides(overrides))
    return resolve(config)


def shipped_recipe(name: str) -> Path | None:
    path = Path(name)
    recipe = RECIPES / f"{path.stem}.yml"
    is_recipe_name = path.parent in (Path(), Path("configs")) and path.suffix in ("", ".yml")
    return recipe if is_recipe_name and recipe.is_file() else None


def _find(path: Path, written: str) -> Path:
    if path.is_file():
        return path
    if recipe := shipped_recipe(written):
        logger.info("%s is not a file here, so the shipped recipe is used: %s", written, recipe)
        return recipe
    if path.is_dir():
        raise UserError(f"{path} is a folder, not a config. For a folder of data, try: ignite-cls init {path}")
    recipes = ", ".join(sorted(recipe.stem for recipe in RECIPES.glob("*.yml")))
    raise UserError(f"{missing_path(path, 'The config')} The shipped recipes are: {recipes}.")


def _read(path: Path, including: tuple[Path, ...], seen: list[Path]) -> Section:
    if path.stat().st_size > MAX_CONFIG_BYTES:
        raise UserError(f"{path} is larger than {MAX_CONFIG_BYTES >> 20} MiB, the limit for a config. Check the path.")
    text = "\n".join(read_lines(path, what="The config", encoding_fix=""))
    config = parse_yaml(text, lambda line: f"{path}:{line}")
    if not isinstance(config, Section):
        raise UserError(f"{path}:1: a config is a mapping of sections such as 'Global:' and 'Train:'; this is not.")
    seen.append(path)
    expand_paths(config, path.parent)
    return _with_bases(config, path.parent, (*including, path.resolve()), seen)


def _with_bases(config: Section, folder: Path, including: tuple[Path, ...], seen: list[Path]) -> Section:
    bases = config.pop("_BASE_", None) or []
    merged = Section(origin=config.origin)  # the including file stays the origin of the whole
    for base in bases if isinstance(bases, list) else [bases]:
        path = folder / user_path(str(base))
        if not path.is_file():
            recipe = shipped_recipe(str(base))
            if recipe is None:
                raise config.error(missing_path(path, "The base config"), "_BASE_")
            path = recipe
        if path.resolve() in including:
            chain = " -> ".join(file.name for file in (*including, path))
            raise config.error(f"the files include each other in a cycle: {chain}. Remove one link.", "_BASE_")
        if len(seen) >= MAX_CONFIG_FILES:
            raise config.error(f"more than {MAX_CONFIG_FILES} files are included. Merge some.", "_BASE_")
        merged = merge(merged, _read(path, including, seen))
    return merge(merged, config)


def merge(base: Section, later: Section) -> Section:
    """Mappings merge key by key; anything else is replaced whole."""
    merged = base.copy()
    if "name" in base and "name" in later and base["name"] != later["name"]:
        merged = base.without(*(key for key in base if key != "transforms"))
    groups = _ALTERNATIVES.get(base.path, ())
    for chosen in groups:
        only_adjusts = base.path == "Architecture" and any(_chooses(base, key) for key in chosen)
        if any(_chooses(later, key) for key in chosen) and not only_adjusts:
            merged = _without_rivals(merged, [key for group in groups if group is not chosen for key in group])
    for key, value in later.items():
        both_mappings = isinstance(merged.get(key), Section) and isinstance(value, Section)
        merged.put(key, merge(merged[key], value) if both_mappings else value, later.origins.get(key, later.origin))
        if later.trusts(key) and not both_mappings:
            merged.overridden.add(key)
    return merged


def _without_rivals(section: Section, keys: list[str]) -> Section:
    """A dataset leaves its transforms behind, since they say how any evaluation image is prepared."""
    dataset, remaining = section.get("dataset"), section.without(*keys)
    if "dataset" in keys and isinstance(dataset, Section) and dataset.get("transforms") is not None:
        remaining.put("dataset", dataset.without(*dataset.keys() - {"transforms"}))
    return remaining


def _chooses(section: Section, key: str) -> bool:
    if key == "dataset":  # one that lists only transforms may stand beside a split
        return isinstance(section.get(key), Section) and "name" in section[key]
    if key == "fold":
        return section.get(key) is not None
    return key in ("name", "Encoder", "split", "folds") and bool(section.get(key))


def as_strings(overrides: Overrides) -> list[str]:
    if not isinstance(overrides, Mapping):
        return list(overrides)
    return [f"{key}={dump_yaml(value, inline=True)}" for key, value in to_plain(Section.of(overrides)).items()]


def parse_overrides(overrides: Overrides) -> Section:
    """All the ``KEY=VALUE`` pairs as one layer, so that a new ``name`` never drops an option given beside it."""
    layer = Section(origin="-o")
    for override in as_strings(overrides):
        dotted, equals, text = override.partition("=")
        *parents, key = dotted.strip().split(".")
        if not equals or not all((*parents, key)):
            raise UserError(f"-o {override}: write an override as KEY=VALUE, such as Global.epoch_num=5.")
        origin, section = f"-o {override}", layer
        for parent in parents:
            if not isinstance(section.get(parent), Section):
                section.put(parent, {}, origin)
            section = section[parent]
        value = parse_yaml(text, lambda line, origin=origin: origin, dotted)  # type: ignore[misc]
        if isinstance(value, Section) and isinstance(section.get(key), Section):
            value = merge(section[key], value)
        section.put(key, value, origin)
    return layer

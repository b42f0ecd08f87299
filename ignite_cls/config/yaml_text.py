"""YAML without its traps: ``1e-4`` is a number, ``no`` and ``0123`` are text, and a key may not be given twice."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import yaml

from ..errors import UserError
from .section import Section, to_plain

MAX_DEPTH = 32
MAX_VALUES = 100_000

_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]*(_[0-9]{3})*)")
_FLOAT = re.compile(r"[-+]?(([0-9]+\.[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+)")
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False, ".inf": float("inf")}
_HARMLESS_TAGS = {"str", "int", "float", "bool", "null", "seq", "map", "python/tuple"}


class _Composer(yaml.BaseLoader):
    """Builds nodes only, and refuses depth before the parser's recursion gives out."""

    depth = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise yaml.MarkedYAMLError(problem=f"it nests deeper than {MAX_DEPTH} levels", problem_mark=self.get_mark())
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node


def parse_yaml(text: str, origin_of: Callable[[int], str], path: str = "") -> Any:
    """Mappings become sections. ``origin_of`` names a line for error messages."""
    try:
        documents = [node for node in yaml.compose_all(text, Loader=_Composer) if node.value != ""]
    except yaml.MarkedYAMLError as error:
        is_unclosed = error.context_mark and re.search("flow|quoted|simple key", error.context or "")
        mark = error.context_mark if is_unclosed else error.problem_mark
        cause = " ".join(filter(None, (error.context, error.problem)))
        fix = "Indent with spaces, not tabs." if "\\t" in cause else "Check its indentation, brackets and quotes."
        if "escape" in cause:
            fix = "Write a path with forward slashes, or in single quotes."
        raise UserError(f"{origin_of(mark.line + 1 if mark else 1)}: not valid YAML: {cause}. {fix}") from None
    except yaml.reader.ReaderError as error:
        where = origin_of(text.count("\n", 0, error.position) + 1)
        raise UserError(f"{where}: the text holds the control character {chr(error.character)!r}. Remove it.") from None
    if len(documents) > 1:
        raise UserError(f"{origin_of(documents[1].start_mark.line + 1)}: a second YAML document. Remove the '---'.")
    return _Converter(origin_of).convert(documents[0], path, 0) if documents else None


class _Converter:
    def __init__(self, origin_of: Callable[[int], str]) -> None:
        self._origin_of = origin_of
        self._count = 0

    def _where(self, node: yaml.Node) -> str:
        return self._origin_of(node.start_mark.line + 1)

    def convert(self, node: yaml.Node, path: str, depth: int) -> Any:
        self._count += 1
        if self._count > MAX_VALUES or depth > MAX_DEPTH:
            raise UserError(
                f"{self._where(node)}: with its aliases expanded, the config has more than {MAX_VALUES:,} values or "
                f"nests deeper than {MAX_DEPTH} levels. Remove the aliases that repeat or contain each other."
            )
        if node.tag.removeprefix("tag:yaml.org,2002:") not in _HARMLESS_TAGS:
            raise UserError(f"{self._where(node)}: the YAML tag {node.tag} is not supported. Write a plain value.")
        if isinstance(node, yaml.ScalarNode):
            return node.value if node.style else _scalar(node.value)
        if isinstance(node, yaml.SequenceNode):
            return [self.convert(item, path, depth + 1) for item in node.value]
        return self._mapping(node, path, depth)

    def _mapping(self, node: yaml.Node, path: str, depth: int) -> Section:
        section, merged = Section(path, self._where(node)), []
        for key_node, value_node in node.value:
            key, where = key_node.value, self._where(key_node)
            if not isinstance(key, str):
                raise UserError(f"{where}: a key must be a plain name.")
            if key == "<<":
                value = self.convert(value_node, path, depth + 1)
                merged += value if isinstance(value, list) else [value]
            elif key in section:
                raise UserError(f"{where}: '{key}' is given twice (first at {section.origins[key]}). Keep one.")
            else:
                section[key], section.origins[key] = self.convert(value_node, section.key_path(key), depth + 1), where
        for other in merged:
            if not isinstance(other, Section):
                raise UserError(f"{self._where(node)}: '<<' needs a mapping or a list of them.")
            for key in other:
                if key not in section:
                    section[key], section.origins[key] = other[key], other.origins[key]
        return section


def _scalar(text: str) -> Any:
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if len(text) < 100 and _INTEGER.fullmatch(text):
        return int(text)
    return float(text) if _FLOAT.fullmatch(text) else text


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _represent_text(dumper: yaml.SafeDumper, text: str) -> yaml.Node:
    is_ambiguous = not isinstance(_scalar(text), str) or not text.isprintable()
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style='"' if is_ambiguous else None)


_Dumper.add_representer(str, _represent_text)


def dump_yaml(value: Any, inline: bool = False) -> str:
    """Text that ``parse_yaml`` reads back as the same value."""
    style: dict[str, Any] = (
        {"default_flow_style": True, "width": 1 << 30} if inline else {"default_flow_style": None, "width": 110}
    )
    # Inside a list, a lone scalar is quoted as it must be within any inline collection.
    data = [to_plain(value)] if inline else to_plain(value)
    text: str = yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, **style)
    return text.strip()[1:-1] if inline else text

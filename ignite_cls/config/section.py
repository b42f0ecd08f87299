"""A config mapping that remembers where each key was written."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import PurePath
from typing import Any, NoReturn

from ..errors import UserError
from .paths import ProjectPath


class Section(dict[str, Any]):
    """A dict whose errors name the file, the line and the dotted key.

    A section that is not ``trusted`` came out of a model file, and may not name code to import or anything to
    fetch, except in the keys that the user has since overridden.
    """

    def __init__(self, path: str = "", origin: str = "config", trusted: bool = True) -> None:
        super().__init__()
        self.path, self.origin, self.trusted = path, origin, trusted
        self.origins: dict[str, str] = {}
        self.overridden: set[str] = set()

    @classmethod
    def of(cls, data: Mapping[str, Any], origin: str = "config", path: str = "", trusted: bool = True) -> Section:
        section = cls(path, origin, trusted)
        for key, value in data.items():
            section.put(str(key), value)
        return section

    def put(self, key: str, value: Any, origin: str | None = None) -> None:
        """Set a key, turning the mappings within the value into sections."""

        def converted(item: Any) -> Any:
            if isinstance(item, Section):
                return item.copy()
            if isinstance(item, Mapping):
                return Section.of(item, self.origins.get(key, self.origin), self.key_path(key), self.trusted)
            if isinstance(item, list | tuple):
                return [converted(element) for element in item]
            return str(item) if isinstance(item, PurePath) else item

        if origin:
            self.origins[key] = origin
        self[key] = converted(value)

    def copy(self) -> Section:
        """A deep copy, which may be changed."""
        twin = Section(self.path, self.origin, self.trusted)
        twin.origins, twin.overridden = dict(self.origins), set(self.overridden)
        for key, value in self.items():
            twin.put(key, value, self.origins.get(key))
        return twin

    def without(self, *keys: str) -> Section:
        twin = self.copy()
        for key in keys:
            twin.pop(key, None)
        return twin

    def child(self, key: str) -> Section:
        """The mapping under the key; an absent or empty value becomes an empty one."""
        if self.get(key) is None:
            self.put(key, {})
        if not isinstance(self[key], Section):
            raise self.error(f"expected a mapping such as {{name: ...}}, not {self[key]!r}.", key)
        return self[key]

    def trusts(self, key: str) -> bool:
        return self.trusted or key in self.overridden

    def key_path(self, key: str) -> str:
        return f"{self.path}.{key}" if self.path else key

    def locate(self, key: str | None = None) -> str:
        path = self.key_path(key) if key else self.path
        origin = self.origins.get(key or "", self.origin)
        return f"{origin}: {path}" if path else origin

    def error(self, message: str, key: str | None = None) -> UserError:
        return UserError(f"{self.locate(key)}: {message}")


def _refuse_change(*arguments: Any, **options: Any) -> NoReturn:
    raise TypeError("A resolved config is read-only. Change its copy(), and resolve that.")


class _ReadOnlyList(list[Any]):
    __setitem__ = __delitem__ = __iadd__ = __imul__ = _refuse_change
    append = extend = insert = remove = pop = clear = sort = reverse = _refuse_change

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (list(self),)


class ReadOnlySection(Section):
    """A section that refuses every change, at any depth."""

    def __init__(self, section: Section) -> None:
        super().__init__(section.path, section.origin, section.trusted)
        self.origins, self.overridden = dict(section.origins), set(section.overridden)
        dict.update(self, {key: _read_only(value) for key, value in section.items()})

    __setitem__ = __delitem__ = __ior__ = _refuse_change
    put = update = setdefault = pop = popitem = clear = _refuse_change

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.copy(),)

    def child(self, key: str) -> Section:
        return ReadOnlySection(self.copy().child(key))


def _read_only(value: Any) -> Any:
    if isinstance(value, Section):
        return ReadOnlySection(value)
    return _ReadOnlyList(map(_read_only, value)) if isinstance(value, list) else value


def to_plain(value: Any, keeps_paths: bool = False) -> Any:
    """Dicts, lists and plain values. ``keeps_paths`` leaves each ``ProjectPath`` as one, for ``contract_paths``."""
    if isinstance(value, Mapping):
        return {key: to_plain(item, keeps_paths) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_plain(item, keeps_paths) for item in value]
    return str(value) if isinstance(value, ProjectPath) and not keeps_paths else value


def flatten(value: Any, path: str = "") -> dict[str, Any]:
    """``{dotted key: value}`` for every leaf."""
    if not isinstance(value, Mapping) or not value:
        return {path: to_plain(value)}
    prefix = f"{path}." if path else ""
    return {key: leaf for name, item in value.items() for key, leaf in flatten(item, f"{prefix}{name}").items()}

"""Turn a section into an object: find its ``name``, and check its options against the signature."""

from __future__ import annotations

import collections.abc
import importlib
import inspect
import math
import os
import sys
import types
import typing
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, Union

from ..errors import first_line, suggest
from ..formats.versions import present_import_path
from ..support.text_files import user_path
from .section import Section

_SWITCH_WORDS = {"yes": True, "on": True, "true": True, "no": False, "off": False, "false": False}
_TYPE_NAMES = {bool: "true or false", int: "a whole number", float: "a number", str: "text", type(None): "null"}
_SEQUENCES = (list, tuple, collections.abc.Sequence, collections.abc.Iterable)
_MAPPINGS = (dict, Section, collections.abc.Mapping)
_REFUSALS = (ValueError, TypeError, AssertionError, LookupError, ArithmeticError, RuntimeError, MemoryError)
_MAY_BE_INFINITE = ("grad_clip_val", "max_norm", "seconds", "every_minutes")  # there it means: no limit


def is_import_path(name: str) -> bool:
    return "." in name or ":" in name


def find(section: Section, known: Mapping[str, Any], kind: str, key: str = "name", name: str | None = None) -> Any:
    """The built-in component that the section names, or the object at that import path."""
    name = section.get(key) if name is None else name
    if not isinstance(name, str):
        raise section.error(f"needs a 'name'. Choose from: {', '.join(sorted(known))}, or give an import path.")
    if name in known:
        return known[name]
    if not is_import_path(name):
        hint = suggest(name, known)
        everything = f" There are: {', '.join(sorted(known))}." if hint.startswith("Did") and len(known) <= 30 else ""
        raise section.error(f"there is no {kind} '{name}'. {hint}{everything} An import path also works.", key)
    if not section.trusts(key):
        raise section.error(
            f"the file asks to import '{name}', which would run code. If you trust it, pass --trust-code to a "
            "command that opens a model. A resume imports only what its config lists.",
            key,
        )
    name = present_import_path(name)
    module_name, _, attribute = name.rpartition(":" if ":" in name else ".")
    if os.getcwd() not in sys.path:  # as under `python -m`, so that the installed command finds the same modules
        sys.path.append(os.getcwd())
    try:
        module = importlib.import_module(module_name)
    except (ImportError, ValueError, TypeError) as error:
        raise section.error(
            f"'{name}' cannot be imported ({error}). Install it, or run from its folder.", key
        ) from None
    if not hasattr(module, attribute):
        public = (member for member in vars(module) if not member.startswith("_"))
        raise section.error(f"{module_name} has no '{attribute}'. {suggest(attribute, public)}", key)
    if not callable(getattr(module, attribute)):
        raise section.error(f"'{name}' is not a class or a function.", key)
    return getattr(module, attribute)


def construct(
    factory: Callable[..., Any],
    section: Section,
    provided: Mapping[str, Any] | None = None,
    ignored: Collection[str] = ("name",),
) -> Any:
    """Call the factory with the section's options, and with whichever ``provided`` objects it has a parameter for.

    Keys in the factory's ``ignored_options`` are accepted and have no effect.
    """
    arguments = checked_options(factory, section, provided or {}, (*ignored, *getattr(factory, "ignored_options", ())))
    # In a user's own code anything but a ValueError is a bug, and deserves its traceback.
    refusals = _REFUSALS if _is_ours_or_a_library(factory) else (ValueError,)
    try:
        return factory(**arguments)
    except refusals as error:
        raise section.error(f"{first_line(error)}.") from None


def _is_ours_or_a_library(factory: Callable[..., Any]) -> bool:
    factory = getattr(factory, "func", factory)  # of a partial
    return (factory.__module__ or "").startswith(("ignite_cls", "torch", "timm"))


def numbers_in(value: Any) -> Iterator[float]:
    """At any depth."""
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from numbers_in(item)
    elif isinstance(value, int | float):
        yield value


def checked_options(
    factory: Callable[..., Any], section: Section, provided: Mapping[str, Any], ignored: Collection[str]
) -> dict[str, Any]:
    every_parameter = inspect.signature(factory).parameters.values()
    parameters = {p.name: p for p in every_parameter if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}
    takes_anything = any(p.kind == p.VAR_KEYWORD for p in every_parameter)
    hints = _type_hints(factory)
    arguments = {name: value for name, value in provided.items() if name in parameters and value is not None}
    for key, value in section.copy().items():  # a copy, which the component may keep and change
        if key in ignored:
            continue
        if key not in parameters and not takes_anything:
            raise section.error(f"unknown key. {suggest(key, [*parameters, *ignored])}", key)
        is_switch = key in parameters and isinstance(parameters[key].default, bool)
        hint = hints.get(key, bool if is_switch else Any)
        try:
            arguments[key] = value if value is None and _defaults_to_none(parameters.get(key)) else _as(hint, value)
        except TypeError:
            shown = "null" if value is None else repr(value)
            raise section.error(f"expected {_describe(hint)}, not {shown}.", key) from None
        may_be_infinite = key in _MAY_BE_INFINITE or not _is_ours_or_a_library(factory)
        if not may_be_infinite and not isinstance(value, dict) and math.inf in map(abs, numbers_in(arguments[key])):
            raise section.error("expected a finite number.", key)
    for name, parameter in parameters.items():
        if name not in arguments and parameter.default is parameter.empty:
            raise section.error(f"the key '{name}' is missing. Add it.")
    return arguments


def _defaults_to_none(parameter: inspect.Parameter | None) -> bool:
    return parameter is not None and parameter.default is None


def _type_hints(factory: Callable[..., Any]) -> dict[str, Any]:
    is_plain_class = inspect.isclass(factory) and not hasattr(factory, "__dataclass_fields__")
    try:
        return typing.get_type_hints(factory.__init__ if is_plain_class else factory)  # type: ignore[misc]
    except (NameError, TypeError):  # annotations that only a type checker can read
        return {}


def _as(hint: Any, value: Any) -> Any:
    """The value as the hinted type, or a TypeError. Types that YAML cannot spell are left to the component."""
    origin, arguments = typing.get_origin(hint) or hint, typing.get_args(hint)
    if origin in (Union, types.UnionType):
        if Path in arguments and isinstance(value, str):
            return str(user_path(value)) if value.startswith("~") or "\0" in value else value
        if type(value) in arguments and value == value:
            return value
        # A Tensor beside float, say, must not let any text through.
        for option in [option for option in arguments if _describe(option)] or [Any]:
            try:
                return _as(option, value)
            except TypeError:
                continue
        raise TypeError
    if origin is Literal:
        if value not in arguments:
            raise TypeError
    elif origin in _SEQUENCES:
        if not isinstance(value, list):
            raise TypeError
        if origin is tuple and arguments and ... not in arguments and len(value) != len(arguments):
            raise TypeError
        items = [_as(arguments[0] if len(set(arguments) - {...}) == 1 else Any, item) for item in value]
        return tuple(items) if origin is tuple else items
    elif origin in _MAPPINGS:
        if not isinstance(value, dict):
            raise TypeError
        if arguments[1:] == (float,):
            return {key: _as(float, item) for key, item in value.items()}
    elif origin in _TYPE_NAMES or origin is Path:
        return _as_scalar(str if origin is Path else origin, value)
    return value


def _as_scalar(kind: type, value: Any) -> Any:
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    if value != value:
        raise TypeError  # NaN passes every comparison that is meant to refuse a value
    if type(value) is kind or (kind is float and is_number) or (kind is str and isinstance(value, str)):
        return value
    if kind is bool and (str(value).lower() in _SWITCH_WORDS or (is_number and value in (0, 1))):
        return _SWITCH_WORDS.get(str(value).lower(), bool(value))
    if kind is str and type(value) is int:
        return str(value)
    if kind in (int, float) and isinstance(value, str):
        try:
            return _as_scalar(kind, float(value))
        except ValueError:
            raise TypeError from None
    if kind is int and is_number and math.isfinite(value) and value == int(value):
        return int(value)
    raise TypeError


def _describe(hint: Any) -> str:
    origin, arguments = typing.get_origin(hint) or hint, typing.get_args(hint)
    if origin in (Union, types.UnionType):
        return " or ".join(dict.fromkeys(filter(None, map(_describe, arguments))))
    if origin is Literal:
        return " or ".join(map(str, arguments))
    if origin in _SEQUENCES:
        element = _describe(arguments[0]) if arguments else ""
        size = f" of {len(arguments)}" if origin is tuple and arguments and ... not in arguments else ""
        return f"a list{size}" + (f" (each {element})" if element else "")
    return "a mapping" if origin in _MAPPINGS else _TYPE_NAMES.get(origin, "")

"""Write api.md from the docstrings of the public names: ``make docs``."""

from __future__ import annotations

import enum
import importlib
import inspect
import re
import textwrap
from pathlib import Path
from typing import Any

from ignite_cls.handlers import schedules

PAGE = Path(__file__).with_name("api.md")
_HEADINGS = re.compile(r"^(Args|Attributes|Example):\n", re.MULTILINE)


def signature_of(name: str, thing: Any) -> str:
    """Without annotations, and wrapped to the page."""
    signature = inspect.signature(thing)
    parameters = [p.replace(annotation=p.empty) for p in signature.parameters.values() if p.name != "self"]
    text = str(signature.replace(parameters=parameters, return_annotation=signature.empty))
    text = re.sub(r"<function (?:\S+\.)?(\S+) at \w+>", r"\1", text).replace("<lambda>", "identity")
    return textwrap.fill(name + text, 110, subsequent_indent="    ", break_on_hyphens=False)


def as_markdown(docstring: str) -> str:
    text, *sections = _HEADINGS.split(inspect.cleandoc(docstring).replace("``", "`"))
    parts = [text.strip()]
    for heading, body in zip(sections[::2], map(textwrap.dedent, sections[1::2]), strict=True):
        entries = re.sub(r"^(\w+):", r"- `\1`:", body.strip(), flags=re.MULTILINE)
        parts.append(f"```pycon\n{body.strip()}\n```" if heading == "Example" else entries)
    return "\n\n".join(parts)


def members_of(kind: type) -> list[str]:
    lines = []
    for name, member in vars(kind).items():
        if (name[0] != "_" or name == "__call__") and getattr(member, "__doc__", None):
            summary = " ".join(as_markdown(member.__doc__).split())
            if isinstance(member, property):
                lines.append(f"- `{name}`: {summary}")
            elif inspect.isfunction(member):
                lines.append(f"- `{signature_of(name, member)}`: {summary}")
    return lines


def entry(name: str, thing: Any) -> str:
    parts = [f"### {name}"]
    if not callable(thing):
        return "\n\n".join([*parts, f"`{thing!r}`"])
    if not (inspect.isclass(thing) and issubclass(thing, BaseException | enum.Enum)):
        parts.append(f"```text\n{signature_of(name, thing)}\n```")
    parts.append(as_markdown(thing.__doc__))
    if inspect.isclass(thing) and (members := members_of(thing)):
        parts.append("Its members:\n\n" + "\n".join(members))
    return "\n\n".join(parts)


def reference() -> str:
    modules = {}
    for name in ("ignite_cls", "ignite_cls.models", "ignite_cls.handlers"):
        module = importlib.import_module(name)
        modules[name] = {key: getattr(module, key) for key in sorted(module.__all__, key=str.lower)}
    modules[schedules.__name__] = {kind.__name__: kind for kind in (schedules.Span, *schedules.SCHEDULES)}
    parts = ["# API reference", "`make docs` writes this page from the docstrings."]
    for name, members in modules.items():
        parts += [f"## {name}", as_markdown(importlib.import_module(name).__doc__ or "")]
        parts += [entry(key, thing) for key, thing in members.items()]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")

"""Put the checkout's own source into the small install's wheel and source archive."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

_FOR_TRAINING = ("handlers", "configs", "__pycache__")


class SourceHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        own = Path(self.root)
        root = own if (own / "ignite_cls").is_dir() else own.parent  # a source archive has it inside
        included = build_data["force_include"]
        for entry in (root / "ignite_cls").iterdir():
            if entry.name not in _FOR_TRAINING:
                included[str(entry)] = f"ignite_cls/{entry.name}"
        included[str(root / "LICENSE")] = "ignite_cls/LICENSE" if self.target_name == "wheel" else "LICENSE"

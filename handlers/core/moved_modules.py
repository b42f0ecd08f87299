"""Keep the import paths that the modules in ``core``, ``metrics`` and ``storage`` had in release 0.1.0."""

from __future__ import annotations

import importlib
import sys

_MOVED = {
    "core": "best_score collective errors events plain_values record_logger run_state stopping".split(),
    "metrics": "auroc class_scores detection_scores exact_metric text_scores".split(),
    "storage": "atomic_file background_writer checkpoint_file".split(),
}


def alias_moved_modules(package: str) -> None:
    """Make ``package.run_state`` the same module as ``package.core.run_state``, and so on."""
    for folder, names in _MOVED.items():
        for name in names:
            module = importlib.import_module(f"{package}.{folder}.{name}")
            sys.modules[f"{package}.{name}"] = module
            setattr(sys.modules[package], name, module)
    # It lived with the other events then.
    vars(sys.modules[f"{package}.events"])["on_evaluation"] = sys.modules[package].on_evaluation

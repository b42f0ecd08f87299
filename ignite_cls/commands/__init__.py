"""The command line. A command's module imports torch only inside ``run``, so that ``--help`` is instant."""

from __future__ import annotations

import argparse
import importlib
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from .. import __version__
from ..errors import Interrupted, UserError, one_line, require_torch
from ..support.console import console_log, printable
from ..support.processes import tune_process

COMMANDS = (
    *("fit", "init", "check", "audit", "find-lr", "train", "eval", "calibrate", "predict", "export"),
    *("read", "serve", "stamp", "report", "compare", "profile", "pack"),
)
_WITHOUT_TORCH = ("predict", "serve", "read")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(one_line(message))  # it may quote a file name that the shell has expanded


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser("ignite-cls", description="Train image classifiers and text recognisers.")
    parser.add_argument("--version", action="version", version=f"ignite_cls {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name in COMMANDS:
        module = importlib.import_module(f"{__name__}.{name.replace('-', '_')}")
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__, allow_abbrev=False)
        module.add_arguments(command)
        command.set_defaults(command=module, command_name=name)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """The exit status: 0 done, 2 a mistake in the command, config or data, 128 + signal when stopped, 1 otherwise."""
    arguments = build_parser().parse_args(argv)
    tune_process()
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")  # a label in another script must not end a run
    # Standard output is kept for a command's result, except in training, whose log is its result.
    log = getattr(sys, getattr(arguments.command, "LOG_TO", "stderr"))
    try:
        with console_log(log, getattr(arguments.command, "HIDDEN_RECORDS", ())):
            if arguments.command_name not in _WITHOUT_TORCH:
                require_torch(f"{arguments.command_name} needs")
            return arguments.command.run(arguments) or 0
    except Interrupted as stop:
        return 128 + stop.signal_number
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141  # as after SIGPIPE, which Windows lacks
    except MemoryError:
        print("Error: out of memory. Lower the batch size, the input size or samples_per_epoch.", file=sys.stderr)
        return 1
    except Exception as error:
        status = _status_of(error)
        if status is None:
            raise
        print(printable(f"Error: {error}"), file=sys.stderr)
        return status


def _status_of(error: Exception) -> int | None:
    """None for an error that is a bug, and so keeps its traceback."""
    if isinstance(error, UserError):
        return 2
    if isinstance(error, OSError) and error.errno:
        return 1
    if "torch" not in sys.modules:
        return None
    from ..handlers.core.errors import DataError, TrainingError

    return 2 if isinstance(error, DataError) else 1 if isinstance(error, TrainingError) else None

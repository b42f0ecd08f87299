"""Write an HTML page about one run, or several side by side."""

from __future__ import annotations

import argparse

from ..errors import one_line
from ..support.text_files import new_file, user_path
from .options import add_force, add_trust


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", nargs="+", metavar="RUN", help="a run's folder")
    parser.add_argument("--out", metavar="FILE", help="default: report.html in the first run's folder")
    parser.add_argument("--data", metavar="DATA", help="score on this, instead of each run's Eval data")
    add_force(parser)
    add_trust(parser)


def run(arguments: argparse.Namespace) -> None:
    from ..handlers.storage.atomic_file import write_text
    from ..html.page import is_our_page
    from ..reporting.folds import cross_validations
    from ..reporting.report import report_of, score_names
    from ..reporting.runs import read_run

    folders = [user_path(name) for name in arguments.runs]
    names = [folder.resolve().name for folder in folders]
    if len(set(names)) < len(names):
        names = [f"{number}: {folder}" for number, folder in enumerate(folders, 1)]
    runs = [
        read_run(folder, name, arguments.data, arguments.trust_code)
        for folder, name in zip(folders, names, strict=True)
    ]
    path = user_path(arguments.out or folders[0] / "report.html")
    out = new_file(path, arguments.force or is_our_page(path))
    write_text(out, report_of(runs))  # it replaces a link, where a plain write would follow it
    for validation in cross_validations(runs):
        figures = (f"{name} {mean:.4f} ± {spread:.4f}" for name, mean, spread, *_ in validation.rows(score_names(runs)))
        print(one_line(f"Mean and standard deviation of {validation.title}: {', '.join(figures)}"))
    print(f"Wrote {out}")

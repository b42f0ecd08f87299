import io
import logging
import shutil
from pathlib import Path

from ignite_cls.support.console import printable
from ignite_cls.support.csv_output import row_writer
from tests.support.configs import folder_config
from tests.support.toy_jobs import write_class_folders

FORGERY = "x\nFORGED best: acc 1.0\x1b[2J\r\x9b"


def test_no_name_can_forge_a_line_or_steer_the_terminal(cli, caplog):
    data = write_class_folders(Path("data"), {"a": 6, f"b{FORGERY}": 6}, size=80)
    for name in (f"a/{FORGERY}.png", f"a/{FORGERY}.txt", f"{FORGERY}.png"):
        (data / name).write_text("no picture")
    shutil.copy(data / "a/0.png", data / f"a/!{FORGERY}.png")
    caplog.set_level(logging.INFO)
    config = folder_config(data, data)
    results = [cli("check", config), cli("train", config), cli("predict", "run", data), cli("init", data)]
    results += [cli("eval", "run", "-o", "Metric.per_class=true"), cli("pack", data, "--out", "db")]
    results.append(cli("eval", "run", f"gone{FORGERY}", status=2))
    for text in (*(result.text for result in results), Path("run/train.log").read_text()):
        assert not any(line.startswith("FORGED") for line in text.splitlines()) and not set(text) & set("\x1b\r\x9b")
    assert all("FORGED" in result.text for result in results[:3])
    assert "\nFORGED" not in caplog.text and "\x1b[2J" not in caplog.text  # a program's own log handlers are safe too


def test_later_lines_of_a_message_are_indented():
    assert printable("a\nb\n  c\x07") == "a\n  b\n  c\\x07"


def test_csv_is_exact_in_a_file_and_harmless_on_a_terminal():
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    file, terminal = io.StringIO(), Terminal()
    for stream in (file, terminal):
        row_writer(stream)(["\x1b[2J", None, 0.5])
    assert (file.getvalue(), terminal.getvalue()) == ("\x1b[2J,,0.5\r\n", "\\x1b[2J,,0.5\r\n")

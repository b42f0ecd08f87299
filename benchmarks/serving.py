"""The server and the small install: python -m benchmarks.serving [NAME...]

MODEL may name a classifier's export. By default, fit makes one of steel that answers in 5 ms.
"""

from __future__ import annotations

import json
import os
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import cache
from http.client import HTTPConnection
from pathlib import Path

from ignite_cls import Predictor

from .harness import ROOT, command, data, family_mb, interleaved, paired_ratio, row, run_chosen, scratch, seconds_of
from .pretrained import output_of

_CLIENTS = 8


@cache
def _model() -> Path:
    if "MODEL" in os.environ:
        return Path(os.environ["MODEL"]).absolute()
    output_of(command("fit", data("steel") / "train", "--out", folder := scratch(), "--max-latency", "5ms"))
    output_of(command("export", folder, "--out", folder / "model.onnx"))
    return folder / "model.onnx"


def _files() -> list[Path]:
    return sorted((data("steel") / "test").glob("*/*"))


@contextmanager
def _running(arguments: list[str]) -> Iterator[tuple[int, int]]:
    """Its port, which is its last argument, and its process id."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with subprocess.Popen([*arguments, str(port)], cwd=ROOT) as process:
        try:
            while process.poll() is None:
                with socket.socket() as probe:
                    if not probe.connect_ex(("127.0.0.1", port)):
                        break
                time.sleep(0.1)
            yield port, process.pid
        finally:
            process.terminate()


def _send(port: int, bodies: Sequence[bytes | None]) -> list[tuple[int, str | None]]:
    """The statuses and predictions, from clients that keep their connections. None stands for a request cut off."""

    def client(number: int) -> list[tuple[int, str | None]]:
        answers = []
        with closing(HTTPConnection("127.0.0.1", port)) as connection:
            for body in bodies[number::_CLIENTS]:
                if body is None:
                    connection.request("POST", "/predict", bytes(5000), {"Content-Length": "9000"})
                    connection.close()
                    answers.append((0, None))
                else:
                    connection.request("POST", "/predict", body)
                    response = connection.getresponse()
                    answers.append((response.status, json.loads(response.read())[0]["prediction"]))
        return answers

    with ThreadPoolExecutor(_CLIENTS) as clients:
        by_client = list(clients.map(client, range(_CLIENTS)))
    return [by_client[k % _CLIENTS][k // _CLIENTS] for k in range(len(bodies))]


def throughput() -> None:
    files, predictor = _files(), Predictor(_model())
    bodies = [file.read_bytes() for file in files]
    plain = [sys.executable, "-m", "benchmarks.plain_server", str(_model())]
    with _running(command("serve", _model(), "--port")) as (ours, _), _running(plain) as (theirs, _):
        ways = {
            "predict, once started": lambda: len(files) / seconds_of(lambda: predictor(files)),
            "serve": lambda: len(files) / seconds_of(lambda: _send(ours, bodies)),
            "a plain script": lambda: len(files) / seconds_of(lambda: _send(theirs, bodies)),
        }
        speeds = interleaved(ways, 4)
    for name, values in speeds.items():
        row(name, f"{statistics.median(values):.0f} images/s", f"{paired_ratio(values, speeds['serve']):.2f}x serve")


def endurance() -> None:
    """20,000 requests, of which a tenth are no image, half an image, or cut off."""
    files = _files()
    good = [(file.read_bytes(), (200, x.prediction)) for file, x in zip(files, Predictor(_model())(files), strict=True)]
    bad = [(b"no image", (400, None)), (good[0][0][:3000], (400, None)), (None, (0, None))]
    bodies, expected = zip(*(bad[k % 3] if k % 10 == 0 else good[k % len(good)] for k in range(4000)), strict=True)
    with _running(command("serve", _model(), "--port")) as (port, process):
        for number in range(1, 6):
            wrong = sum(a != b for a, b in zip(_send(port, bodies), expected, strict=True))
            row(f"{number * len(bodies):,} requests", f"{wrong} wrong answers", f"{family_mb(process):.0f} MB")


def small_install() -> None:
    folder = scratch()
    output_of([sys.executable, "-m", "venv", str(folder)])
    output_of([f"{folder}/bin/pip", "install", "--quiet", "./lite"])
    size = sum(file.lstat().st_size for file in folder.rglob("*") if not file.is_relative_to(folder / "lib64"))
    small, first = [f"{folder}/bin/ignite-cls", "predict", str(_model())], str(_files()[0])
    seconds = statistics.median(seconds_of(lambda: output_of([*small, first], folder)) for _ in range(5))
    ours, full = (output_of([*x, *map(str, _files())], folder) for x in (small, command("predict", _model())))
    row("lite", f"{size / 1e6:.0f} MB", f"one picture in {seconds:.2f} s", f"the same output: {ours == full}")


if __name__ == "__main__":
    run_chosen([throughput, endurance, small_install])

"""Answer over HTTP, with a page to try the model on and a backend for Label Studio."""

from __future__ import annotations

import argparse
import hashlib
import os
import re
from pathlib import Path

from ..errors import UserError, import_extra
from ..support.run_names import model_file_at
from ..support.text_files import missing_path, user_path
from .options import add_prediction, prediction_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="an .onnx or .pth file")
    parser.add_argument("--host", default="127.0.0.1", help="the address to listen on; any other needs a token")
    parser.add_argument("--port", type=int, default=8000, help="0 takes a free one (default: 8000)")
    parser.add_argument("--token", help="that requests must carry (default: $IGNITE_CLS_TOKEN)")
    parser.add_argument("--allow-host", action="append", default=[], metavar="NAME", help="a name of this server")
    parser.add_argument("--label-studio-url", metavar="URL", help="fetch its pictures here, with $LABEL_STUDIO_API_KEY")
    parser.add_argument("--label-studio-files", metavar="DIR", help="read its local files or its uploads here")
    parser.add_argument("--detector", metavar="FILE", help="a PP-OCR detector, with which POST /read reads pages")
    add_prediction(parser)


def run(arguments: argparse.Namespace) -> None:
    for module in ("fastapi", "uvicorn", "prometheus_client", "python_multipart"):
        import_extra(module, "serve")
    from ..api.predictor import Predictor
    from ..serving.app import make_app
    from ..serving.guard import is_loopback
    from ..serving.label_studio import Pictures
    from ..serving.pages import PageService
    from ..serving.server import listen, run_server

    token = arguments.token or os.environ.get("IGNITE_CLS_TOKEN")
    if not token and not is_loopback(arguments.host):
        raise UserError(f"On {arguments.host}, others could use the server. Pass --token, or set IGNITE_CLS_TOKEN.")
    pictures = Pictures(_folder(arguments), _address(arguments), os.environ.get("LABEL_STUDIO_API_KEY"))
    predictor = Predictor(arguments.model, **prediction_options(arguments))
    names = [arguments.host, *arguments.allow_host]
    version = _version_of(model_file_at(user_path(arguments.model)))
    pages = PageService(predictor, arguments.detector) if arguments.detector else None
    app = make_app(predictor, token, names, pictures, version, pages)
    with listen(arguments.host, arguments.port) as listener:
        run_server(app, listener)


def _folder(arguments: argparse.Namespace) -> Path | None:
    folder = user_path(arguments.label_studio_files) if arguments.label_studio_files else None
    if folder and not folder.is_dir():
        raise UserError(missing_path(folder, "--label-studio-files: the folder"))
    return folder


def _address(arguments: argparse.Namespace) -> str | None:
    if (address := arguments.label_studio_url) and not re.fullmatch(r"https?://[^/?#]+[^?#]*", address):
        raise UserError(f"--label-studio-url: '{address}' is no address. Write it as http://localhost:8080.")
    return address and address.rstrip("/")


def _version_of(file: Path) -> str:
    """Label Studio asks again for the tasks that another version has answered."""
    return f"{file.stem}-{hashlib.sha256(file.read_bytes()).hexdigest()[:8]}"

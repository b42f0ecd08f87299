"""The routes."""

from __future__ import annotations

import asyncio
import base64
import hashlib
import re
from collections.abc import Callable
from functools import partial
from importlib.resources import files
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse
from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
)
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp

from .. import __version__
from ..api.predictor import Predictor
from ..images.data_uri import as_data_uri
from ..inference.postprocessing import LogitPostprocessor
from ..inference.records import record_of
from ..inference.results import Prediction
from . import label_studio, limits
from .batcher import Batcher
from .guard import Guard, refusal

_FILE = {"type": "string", "format": "binary"}
_FORM = {"type": "object", "properties": {"files": {"type": "array", "items": _FILE}}}
_TAKES_IMAGES = {
    "requestBody": {
        "required": True,
        "content": {"image/*": {"schema": _FILE}, "multipart/form-data": {"schema": _FORM}},
    }
}
_HEATMAP_SIZE = (1024, 1024)

Upload = tuple[bytes, str | None]
"""A file's content and name."""


class _Metrics:
    def __init__(self) -> None:
        self.registry = own = CollectorRegistry()
        ProcessCollector(registry=own)
        self.requests = Counter("ignite_cls_requests", "By their status", ["status"], registry=own)
        self.images = Counter("ignite_cls_images", "By their outcome", ["outcome"], registry=own)
        self.seconds = Histogram("ignite_cls_predict_seconds", "From the whole body to the answer", registry=own)
        self.batches = Histogram("ignite_cls_batch_size", "Images run together", buckets=[1, 2, 4, 8, 16], registry=own)
        self.waiting = Gauge("ignite_cls_waiting_images", "Decoded, and not yet run", registry=own)

    def count(self, answer: Prediction) -> None:
        outcomes = {"error": answer.error, "unfamiliar": answer.unfamiliar, "withheld": answer.withheld is not None}
        self.images.labels(next(filter(outcomes.get, outcomes), "answered")).inc()


def make_app(
    predictor: Predictor,
    token: str | None,
    host_names: list[str],
    pictures: label_studio.Pictures,
    model_version: str,
    read_pages: Callable[[bytes, str | None], list[dict[str, Any]]] | None = None,
) -> ASGIApp:
    # FastAPI's own pages of docs would load scripts from other sites.
    app, metrics = FastAPI(title="ignite_cls", version=__version__, docs_url=None, redoc_url=None), _Metrics()
    gives_classes = isinstance(predictor.model.postprocessor, LogitPostprocessor)
    batcher, page = Batcher(predictor, metrics.batches.observe), _page(has_heatmaps=gives_classes)
    metrics.waiting.set_function(lambda: len(batcher.waiting))
    app.add_exception_handler(HTTPException, _refuse)

    @app.post("/predict", openapi_extra=_TAKES_IMAGES)
    async def predict(request: Request, heatmaps: bool = False) -> Response:
        """A record for each image, as `predict --json` prints them."""
        uploads = await _uploads(request)
        with metrics.seconds.time():
            answers = await asyncio.gather(*(batcher.answer(*upload) for upload in uploads))
        for answer in answers:
            metrics.count(answer)
        records = [*map(record_of, answers)]
        for record, answer, (image, _) in zip(records, answers, uploads, strict=True):
            if heatmaps and not answer.error:
                record |= await batcher.slowly(partial(_heatmap, predictor, image, answer))
        return _respond(records)

    if read_pages:

        @app.post("/read", openapi_extra=_TAKES_IMAGES)
        async def read(request: Request) -> Response:
            """A record for each page, as `read --format json` writes them."""
            uploads = await _uploads(request)
            return _respond(await batcher.slowly(lambda: [page for each in uploads for page in read_pages(*each)]))

    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "UP"}

    @app.get("/metrics")
    async def prometheus() -> Response:
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    @app.get("/", response_class=HTMLResponse)
    async def home() -> Response:
        return HTMLResponse(page, headers={"Content-Security-Policy": _policy_for(page)})

    app.include_router(label_studio.routes(batcher, pictures, model_version, gives_classes), prefix="/label-studio")
    return Guard(app, token, host_names, lambda status: metrics.requests.labels(status).inc())


async def _refuse(request: Request, error: Any) -> Response:
    return refusal(error)


async def _uploads(request: Request) -> list[Upload]:
    if not request.headers.get("content-type", "").lower().startswith("multipart/"):
        return [(await request.body(), None)]
    try:
        async with request.form(max_files=limits.IMAGES_A_REQUEST) as form:
            found = [(await x.read(), x.filename) for _, x in form.multi_items() if not isinstance(x, str)]
    except ValueError as error:
        raise HTTPException(400, f"The form is damaged: {error}.") from None
    except HTTPException as error:
        raise HTTPException(413 if "Too many files" in error.detail else 400, error.detail) from None
    if not found:
        raise HTTPException(400, "The form has no file. Send one as: curl -F file=@picture.jpg")
    return found


def _respond(records: list[dict[str, Any]]) -> Response:
    """As with the command's exit status, it is a failure only if no image could be read."""
    faults = [record["error"] for record in records if "error" in record]
    is_too_large = any("it has more than" in fault for fault in faults)
    return JSONResponse(records, 200 if len(faults) < len(records) else 413 if is_too_large else 400)


def _heatmap(predictor: Predictor, image: bytes, answer: Prediction) -> dict[str, Any]:
    heatmap = predictor.heatmap(image, answer)
    return {"heatmap": as_data_uri(heatmap.drawn(), _HEATMAP_SIZE), "peak": heatmap.peak}


def _page(has_heatmaps: bool) -> str:
    page = files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    return page if has_heatmaps else page.replace("<body data-heatmaps>", "<body>")


def _policy_for(page: str) -> str:
    """The browser then runs the page's own script alone, and loads nothing from elsewhere."""
    (script,) = re.findall(r"<script>(.*)</script>", page, re.DOTALL)
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    sources = "style-src 'unsafe-inline'; img-src data: blob:; connect-src 'self'"
    return f"default-src 'none'; script-src 'sha256-{digest}'; {sources}; frame-ancestors 'none'"

"""Label Studio's protocol for an ML backend, as its release 1.23 speaks it."""

from __future__ import annotations

import asyncio
import logging
import re
from dataclasses import dataclass
from http.client import HTTPException as TransferError
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, unquote, urlencode, urlsplit
from urllib.request import HTTPHandler, HTTPSHandler, OpenerDirector, Request

from fastapi import APIRouter, HTTPException
from pydantic import BaseModel

from ..errors import UserError, one_line
from ..files.xml_input import parse_xml
from ..images.decoding import UnreadableImage
from ..inference.results import Prediction
from . import limits
from .batcher import Batcher

logger = logging.getLogger(__name__)

_LOCAL_FILES = "/data/local-files/"
_UPLOAD = re.compile(r"/data/(upload/\d+/[^/\\]+)")
_TASKS_AT_ONCE, _PATIENCE_SECONDS = 8, 20


@dataclass(frozen=True)
class Pictures:
    """Where the operator lets pictures come from."""

    folder: Path | None = None
    """Label Studio's root of local files, or its folder of media."""
    address: str | None = None
    key: str | None = None

    def read(self, link: str) -> bytes:
        """Of a link, only the name of one of Label Studio's files counts. Raises ``UnreadableImage``."""
        try:
            parts = urlsplit(link)
            name, path = self._named_by(unquote(parts.path), parts.query), parts.path
            file = (self.folder / name).resolve() if self.folder else None
            if self.folder and file and file.is_relative_to(self.folder.resolve()) and file.is_file():
                with file.open("rb") as opened:
                    return _within_limit(opened)
            if self.address:
                return self._fetch(f"{path}?{urlencode({'d': name})}" if unquote(path) == _LOCAL_FILES else path)
        except (OSError, ValueError, TransferError) as error:
            raise UnreadableImage(f"it cannot be had ({error})") from None
        raise UnreadableImage("it is not in --label-studio-files, and there is no --label-studio-url")

    @staticmethod
    def _named_by(path: str, query: str) -> str:
        upload = _UPLOAD.fullmatch(path)
        name = upload[1] if upload else parse_qs(query).get("d", [""])[0] if path == _LOCAL_FILES else ""
        if not name or ".." in re.split(r"[/\\]", name):
            raise UnreadableImage("it is neither an upload nor a local file of Label Studio's")
        return name

    def _fetch(self, path: str) -> bytes:
        opener = OpenerDirector()  # with these handlers alone, it follows no redirection
        opener.add_handler(HTTPHandler())
        opener.add_handler(HTTPSHandler())
        headers = {"Authorization": f"Token {self.key}"} if self.key else {}
        with opener.open(Request(f"{self.address}{path}", headers=headers), timeout=_PATIENCE_SECONDS) as response:
            if response.status != 200:
                raise UnreadableImage(f"Label Studio answers {response.status}; check LABEL_STUDIO_API_KEY")
            return _within_limit(response)


def _within_limit(file: Any) -> bytes:
    if len(content := file.read(limits.BODY_BYTES + 1)) > limits.BODY_BYTES:
        raise UnreadableImage(f"it is over {limits.BODY_BYTES >> 20} MB")
    return content


@dataclass(frozen=True)
class _Control:
    """The tag of a project's labelling interface that takes our answers."""

    kind: str
    name: str
    image: str
    key: str
    """Of a task's data."""

    @classmethod
    def of(cls, config: str, kind: str) -> _Control:
        try:
            view = parse_xml(config.encode(), "The labelling interface")
        except UserError as error:
            raise HTTPException(400, str(error)) from None
        keys = {image.get("name"): image.get("value", "").removeprefix("$") for image in view.iter("Image")}
        for tag in view.iter(kind):
            if (image := tag.get("toName")) in keys and tag.get("perRegion") != "true":
                return cls(kind.lower(), tag.get("name"), image, keys[image])
        raise HTTPException(400, f"The labelling interface needs an <Image>, and a <{kind}> for it.")

    def result_of(self, answer: Prediction) -> list[dict[str, Any]]:
        if not answer.prediction:
            return []
        values = answer.prediction if isinstance(answer.prediction, list) else [answer.prediction]
        value = {"choices" if self.kind == "choices" else "text": values}
        return [{"from_name": self.name, "to_name": self.image, "type": self.kind, "value": value}]


class _Task(BaseModel):
    data: dict[str, Any]


class _Tasks(BaseModel):
    tasks: list[_Task]
    label_config: str


def routes(batcher: Batcher, pictures: Pictures, model_version: str, gives_classes: bool) -> APIRouter:
    router, kind = APIRouter(tags=["Label Studio"]), "Choices" if gives_classes else "TextArea"
    room = asyncio.Semaphore(_TASKS_AT_ONCE)

    async def prediction_for(task: _Task, control: _Control) -> dict[str, Any]:
        link = str(task.data.get(control.key, task.data.get("$undefined$", "")))
        async with room:
            try:
                answer = await batcher.answer(await asyncio.to_thread(pictures.read, link))
            except UnreadableImage as fault:
                answer = Prediction(None, None, error=str(fault))
        given = {"result": control.result_of(answer), "score": answer.confidence or 0, "model_version": model_version}
        if answer.error:
            logger.warning("Label Studio's %s: %s.", one_line(link[:200]), one_line(answer.error))
        return given | ({"error": answer.error} if answer.error else {})

    @router.get("/health")
    async def studio_health() -> dict[str, str]:
        return {"status": "UP"}

    @router.post("/setup")
    async def setup() -> dict[str, str]:
        """The address and the key that come with it are never used."""
        return {"model_version": model_version}

    @router.post("/predict")
    async def studio_predict(asked: _Tasks) -> dict[str, Any]:
        control = _Control.of(asked.label_config, kind)
        return {"results": await asyncio.gather(*(prediction_for(task, control) for task in asked.tasks))}

    @router.get("/versions")
    async def versions() -> dict[str, list[str]]:
        return {"versions": [model_version]}

    @router.post("/webhook")
    async def webhook() -> dict[str, str]:
        """It trains nothing."""
        return {"status": "ignored"}

    return router

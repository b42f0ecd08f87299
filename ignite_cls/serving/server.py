"""Listen, until a signal says to stop."""

from __future__ import annotations

import logging
import signal
import socket

import uvicorn
from starlette.types import ASGIApp

from ..errors import UserError
from . import limits

logger = logging.getLogger(__name__)


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise UserError(f"{host}:{port} cannot be listened on ({error}). Choose another --host or --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each answer's body would wait for 40 ms
    return listener


def run_server(app: ASGIApp, listener: socket.socket) -> None:
    """SIGTERM and Ctrl-C close the port, and let the requests that were accepted finish."""
    config = uvicorn.Config(
        app,
        lifespan="off",
        ws="none",
        log_level="error",
        access_log=False,
        server_header=False,
        proxy_headers=False,
        timeout_graceful_shutdown=2 * limits.UPLOAD_SECONDS,
    )
    server = uvicorn.Server(config)
    signal.signal(signal.SIGTERM, server.handle_exit)  # uvicorn raises it again at its end, which is no failure here
    host, port = listener.getsockname()[:2]
    logger.info("Serving at http://%s:%d/", f"[{host}]" if ":" in host else host, port)
    server.run([listener])

"""Serves a planner over HTTP, for `a1-bridge console --planner`."""

import json
import logging
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from .thinking import ask
from .types import Callbacks

log = logging.getLogger("a1_cloud")

QUESTION_BYTES = 1024 * 1024


def shim(callbacks: Callbacks, port: int) -> ThreadingHTTPServer:
    """It listens on loopback only."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            # A web page may post to loopback, and would spend the user's tokens.
            if "Origin" in self.headers:
                self.send_error(HTTPStatus.FORBIDDEN)
                return
            try:
                length = min(max(int(self.headers["Content-Length"]), 0), QUESTION_BYTES)
                answer = ask(callbacks, json.loads(self.rfile.read(length))).encode()
            except Exception:
                log.exception("the planner failed")
                self.send_error(HTTPStatus.BAD_GATEWAY)
                return
            self.send_response(HTTPStatus.OK)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(answer)))
            self.end_headers()
            self.wfile.write(answer)

    return ThreadingHTTPServer(("127.0.0.1", port), Handler)

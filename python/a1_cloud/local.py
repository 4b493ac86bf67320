"""A WebSocket server on this machine that makes API Gateway's events."""

import itertools
import json
import logging
import threading
import time
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http import HTTPStatus
from weakref import WeakKeyDictionary

from websockets.exceptions import ConnectionClosed
from websockets.http11 import Request, Response
from websockets.sync.server import ServerConnection, serve

from .cloud import Cloud
from .delivery import Gone
from .tokens import claimed, proven
from .types import Json

log = logging.getLogger("a1_cloud")

MESSAGE_BYTES = 128 * 1024
TICK_S = 0.2
CALLBACK_THREADS = 64


class LocalGateway:
    """Give its `post` to a Cloud, then `serve` that. It listens on loopback only."""

    def __init__(self, port: int = 8800, check_tokens: bool = False) -> None:
        self._check_tokens = check_tokens
        self._connections: dict[str, ServerConnection] = {}
        self._callers: WeakKeyDictionary[ServerConnection, Json] = WeakKeyDictionary()
        self._stopped = threading.Event()
        self._callbacks = ThreadPoolExecutor(CALLBACK_THREADS)
        self._server = serve(
            self._converse,
            "127.0.0.1",
            port,
            process_request=self._admit,
            # A web page may open a socket to loopback, and says so in this header.
            origins=[None],
            compression=None,
            max_size=MESSAGE_BYTES,
        )
        self.url = f"ws://127.0.0.1:{self._server.socket.getsockname()[1]}"

    def post(self, connection: str, text: str) -> None:
        try:
            self._connections[connection].send(text)
        except KeyError, ConnectionClosed:
            raise Gone from None

    def serve(self, cloud: Cloud) -> None:
        """Until `close`."""
        self._cloud = cloud
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        with self._callbacks:
            while not self._stopped.wait(TICK_S):
                try:
                    cloud.tick(self._callbacks)
                except Exception:
                    # A store that is locked for a moment must not drop every robot's link.
                    log.exception("left for the next tick")

    def close(self) -> None:
        self._stopped.set()
        self._server.shutdown()
        for socket in list(self._connections.values()):
            socket.close()

    def invoke(self, handler: Callable[[], object], fail: Callable[[str], None]) -> None:
        """Runs the handler of one event. `fail` sends the gateway's error frame."""
        try:
            handler()
        except Exception:
            log.exception("a handler failed")
            fail("Internal server error")

    def _admit(self, socket: ServerConnection, request: Request) -> Response | None:
        headers = dict(request.headers.raw_items())
        caller = proven(self._cloud.store, headers) if self._check_tokens else claimed(headers)
        if caller is None:
            return socket.respond(HTTPStatus.FORBIDDEN, "unknown robot or token\n")
        self._callers[socket] = caller
        return None

    def _converse(self, socket: ServerConnection) -> None:
        connection = uuid.uuid4().hex
        request = {
            "connectionId": connection,
            "connectedAt": time.time_ns() // 1_000_000,
            "authorizer": self._callers[socket],
        }
        numbers = itertools.count()

        def fail(message: str) -> None:
            frame = {
                "message": message,
                "connectionId": connection,
                "requestId": str(next(numbers)),
            }
            with suppress(Gone):
                self.post(connection, json.dumps(frame))

        def dispatch(kind: str, body: str | None = None) -> None:
            event: Json = {"requestContext": {**request, "eventType": kind}, "body": body}
            self.invoke(lambda: self._cloud.handle(event, None, self._callbacks), fail)

        self._connections[connection] = socket
        with suppress(ConnectionClosed):
            for text in socket:
                if isinstance(text, str):
                    dispatch("MESSAGE", text)
        del self._connections[connection]
        dispatch("DISCONNECT")

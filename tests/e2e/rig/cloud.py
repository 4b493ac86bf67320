"""A cloud that shares no code with the bridge, and misbehaves on request."""

import asyncio
import itertools
import json
import socket
import ssl
import threading
import time
from collections.abc import Coroutine
from contextlib import suppress
from email.utils import formatdate
from typing import Any

from websockets.asyncio.server import Server, ServerConnection, serve
from websockets.exceptions import ConnectionClosed
from websockets.frames import Frame
from websockets.http11 import Request, Response
from websockets.protocol import Event

from testbed import Json
from testbed.plans import acknowledgement
from testbed.waiting import matching, until

TOKEN = "secret-7f3a9c1e"
# API Gateway's limits.
FRAME_BYTES = 32 * 1024
MESSAGE_BYTES = 128 * 1024


class Connection(ServerConnection):
    """Notes the largest frame, header included."""

    largest_frame = 0

    def process_event(self, event: Event) -> None:
        if isinstance(event, Frame):
            self.largest_frame = max(self.largest_frame, len(event.data) + 8)
        super().process_event(event)


class Cloud:
    def __init__(self, tls: ssl.SSLContext | None) -> None:
        self.token = TOKEN
        self.other_tokens: list[str] = []
        # Of the connections that were let in.
        self.tokens_used: list[str] = []
        self.acknowledges = True
        self.refusal: int | None = None
        self.retry_after_s: int | None = None
        self.stalls = False
        self.clock_behind_s = 0
        self.closes_at_once = False
        self.bytes_per_s: int | None = None
        self.hangs_up_at: str | None = None
        self.attempts: list[float] = []
        self.connections: list[ServerConnection] = []
        self.messages: list[Json] = []
        self.receipts: dict[str | None, Json] = {}
        self._request_ids = itertools.count(1)
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self._listener = socket.socket()
        # Small, so that a cloud that stops reading soon fills the bridge's send buffer.
        self._listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 64 * 1024)
        self._listener.bind(("127.0.0.1", 0))
        self.url = f"{'wss' if tls else 'ws'}://127.0.0.1:{self._listener.getsockname()[1]}/a2a"
        self._server = self._run(self._serve(tls))

    def send(self, message: Json | str | bytes, *, as_text: bool | None = None) -> None:
        data = json.dumps(message, ensure_ascii=False) if isinstance(message, dict) else message
        with suppress(ConnectionClosed):
            self._run(self.connections[-1].send(data, text=as_text))

    def post(self, command: Json) -> str:
        """Sends a command under a new request id, and returns that."""
        request_id = f"r{next(self._request_ids)}"
        self.send({**command, "request_id": request_id})
        return request_id

    def command(self, command: Json) -> Json:
        """Sends a command, and returns its receipt."""
        request_id = self.post(command)
        return until(lambda: self.receipts.get(request_id), f"the receipt of {request_id}")

    def status(self) -> Json:
        return self.expect(type="status", request_id=self.post({"type": "get_status"}))

    def expect(self, nth: int = 1, **fields: object) -> Json:
        """Waits for the nth message, counted from the start, that has these fields."""
        return until(lambda: matching(self.messages, **fields)[nth - 1 :], f"{fields} #{nth}")[0]

    def events(self, **fields: object) -> list[Json]:
        """Each event once, in the order of arrival. Fails if a repeat differs."""
        first: dict[str, Json] = {}
        for event in matching(self.messages, type="task_event", **fields):
            if first.setdefault(event["event_fingerprint"], event) != event:
                raise AssertionError(f"an event changed between deliveries: {event}")
        return list(first.values())

    def stop_reading(self) -> None:
        """Leaves the socket open and unread, as a peer behind a dead route does."""
        self._loop.call_soon_threadsafe(self.connections[-1].transport.pause_reading)

    def hang_up(self, code: int) -> None:
        self._run(self.connections[-1].close(code))

    def close(self) -> None:
        self._run(self._shut_down())
        self._loop.call_soon_threadsafe(self._loop.stop)

    def _run[T](self, coroutine: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(60)

    async def _serve(self, tls: ssl.SSLContext | None) -> Server:
        return await serve(
            self._converse,
            sock=self._listener,
            ssl=tls,
            process_request=self._admit,
            process_response=self._date,
            create_connection=Connection,
            open_timeout=None,
            ping_interval=None,
            max_size=MESSAGE_BYTES,
            max_queue=None,
        )

    async def _shut_down(self) -> None:
        for connection in self.connections:
            connection.transport.abort()
        self._server.close()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._server.wait_closed(), 2)

    async def _admit(self, connection: ServerConnection, request: Request) -> Response | None:
        self.attempts.append(time.monotonic())
        if self.stalls:
            await connection.wait_closed()
        offered = request.headers.get("Authorization", "")
        known = {f"Bearer {token}": token for token in (self.token, *self.other_tokens)}
        status = self.refusal if offered in known else 401
        if status is None:
            self.tokens_used.append(known[offered])
            return None
        # Some gateways echo the header, which the bridge must then keep out of its log.
        response = connection.respond(status, f"refused: {offered}")
        if self.retry_after_s is not None:
            response.headers["Retry-After"] = str(self.retry_after_s)
        return response

    def _date(self, _connection: ServerConnection, _request: Request, response: Response) -> None:
        del response.headers["Date"]
        response.headers["Date"] = formatdate(time.time() - self.clock_behind_s, usegmt=True)

    async def _converse(self, connection: ServerConnection) -> None:
        if self.closes_at_once:
            return
        self.connections.append(connection)
        with suppress(ConnectionClosed):
            async for text in connection:
                if self.bytes_per_s:
                    await asyncio.sleep(len(text) / self.bytes_per_s)
                message = json.loads(text)
                if self.hangs_up_at and message.get("eventName") == self.hangs_up_at:
                    return await connection.close(1011)
                self.messages.append(message)
                if message["type"] == "receipt":
                    self.receipts[message.get("request_id")] = message
                if self.acknowledges and "event_fingerprint" in message:
                    ack = acknowledgement([message["event_fingerprint"]])
                    with suppress(ConnectionClosed):
                        await connection.send(json.dumps(ack))

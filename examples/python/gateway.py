"""Stands in for API Gateway on loopback, and gives each robot one workflow."""

import argparse
import asyncio
import contextlib
import json
import uuid

from websockets.asyncio.server import ServerConnection, serve
from websockets.exceptions import ConnectionClosed

from handler import command, handle
from store import Store

REPEAT_AFTER_S = 5
STEPS = [
    {"cloud_step_id": "go", "token_text": "<sk_100>(position=안방)<sk_end>"},
    {"cloud_step_id": "home", "capability": "return_to_station", "depends_on": ["go"]},
]
SHOWN = ("type", "status", "seq", "eventName", "cloud_step_id", "evidence", "reason_code")


async def main(port: int, store: Store) -> None:
    known: set[str] = set()

    async def converse(socket: ServerConnection) -> None:
        assert socket.request
        device_id = socket.request.headers["X-Device-Id"]
        if device_id not in known:
            known.add(device_id)
            plan = {"cloud_workflow_id": f"wf_{uuid.uuid4().hex}", "device_task_requests": STEPS}
            store.queue(device_id, [command({"type": "device_task_requests", **plan})])
        request = {
            "eventType": "MESSAGE",
            "connectionId": str(socket.id),
            "authorizer": {"principalId": device_id},
        }
        outbox: list[str] = []
        with contextlib.suppress(ConnectionClosed):
            while True:
                try:
                    body = await asyncio.wait_for(socket.recv(), REPEAT_AFTER_S)
                except TimeoutError:
                    outbox.extend(map(json.dumps, store.unanswered(device_id)))
                else:
                    event = {"requestContext": request, "body": body}
                    handle(event, store, lambda _, text: outbox.append(text))
                    message = json.loads(body)
                    print(device_id, *(message[key] for key in SHOWN if key in message), flush=True)
                while outbox:
                    await socket.send(outbox.pop(0))

    # No Origin is allowed, so a web page cannot pose as a robot.
    async with serve(converse, "127.0.0.1", port, origins=[None]) as server:
        print(f"ws://127.0.0.1:{server.sockets[0].getsockname()[1]}", flush=True)
        await server.serve_forever()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=8800, help="0 takes a free one")
    parser.add_argument("--db", default=":memory:", help="an SQLite file")
    args = parser.parse_args()
    with contextlib.suppress(KeyboardInterrupt):
        asyncio.run(main(args.port, Store(args.db)))

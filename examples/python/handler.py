"""The cloud's side of the protocol, as a handler of API Gateway WebSocket events.

It keeps nothing between calls, and its calls may repeat or come out of order.
"""

import json
import time
import uuid
from collections.abc import Callable
from typing import Any

from store import Message, Store

# Sends a text to a connection id, as API Gateway's PostToConnection does.
Post = Callable[[str, str], None]

# A plan that waited longer than this for its robot would come as a surprise.
PLAN_LIFETIME_MS = 120_000


def handle(event: dict[str, Any], store: Store, post: Post) -> dict[str, int]:
    """Takes an event of the $connect, $disconnect or $default route."""
    request = event["requestContext"]
    if request["eventType"] == "MESSAGE":
        # The authorizer has checked this id against the token. A message could claim any.
        device_id = request["authorizer"]["principalId"]
        for reply in replies(device_id, json.loads(event["body"]), store):
            post(request["connectionId"], json.dumps(reply))
    return {"statusCode": 200}


def replies(device_id: str, message: Message, store: Store) -> list[Message]:
    match message["type"]:
        case "hello":
            return store.unanswered(device_id)
        case "receipt":
            store.answer(device_id, message)
        case "task_event" | "device_signal":
            commands = decide(message) if message.get("requires_cloud_decision") else []
            is_new = store.record(device_id, message, commands)
            # Only once it is stored, and for a repeat too: the first ack was lost.
            ack = {"type": "ack", "event_fingerprints": [message["event_fingerprint"]]}
            return [ack, *commands] if is_new else [ack]
    return []


def decide(event: Message) -> list[Message]:
    """Where a planner would replan, or ask the user. This one gives up."""
    return [command({"type": "cancel_workflow", "cloud_workflow_id": event["cloud_workflow_id"]})]


def command(fields: Message) -> Message:
    """Stamps a command once, so that each repeat of it is the same."""
    now_ms = time.time_ns() // 1_000_000
    stamped = {**fields, "request_id": uuid.uuid4().hex, "issued_at_ms": now_ms}
    if "device_task_requests" in fields:
        stamped["expires_at_ms"] = now_ms + PLAN_LIFETIME_MS
    return stamped

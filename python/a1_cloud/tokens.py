"""Binds a token to a device id. Only the token's hash is stored."""

import hashlib
import hmac
import secrets
import uuid
from collections.abc import Mapping

from .records import Records
from .store import Item, Store
from .types import Json

TOKEN = "token"
ID_BYTES = 128


def add_robot(store: Store, device_id: str, token: str | None = None) -> str:
    """Gives the robot's token, which replaces any earlier one."""
    token = secrets.token_urlsafe(32) if token is None else token.strip()
    if not token or not is_id(device_id):
        raise ValueError(f"a robot needs a token, and an id of 1 to {ID_BYTES} bytes")
    item = Item(_hashed(token), uuid.uuid4().hex)
    Records(store).change(device_id, TOKEN, lambda _: (item, None))
    return token


def claimed_id(headers: Mapping[str, str]) -> str | None:
    device_id = _header(headers, "x-device-id")
    return device_id if is_id(device_id) else None


def proven_id(store: Store, headers: Mapping[str, str]) -> str | None:
    device_id = claimed_id(headers)
    scheme, _, token = _header(headers, "authorization").partition(" ")
    known = store.get(device_id, TOKEN) if device_id and scheme.lower() == "bearer" else None
    return device_id if known and hmac.compare_digest(known.text, _hashed(token.strip())) else None


def authorize(store: Store, event: Json) -> Json:
    """A Lambda authorizer for `$connect`. The device id becomes the `principalId`."""
    device_id = proven_id(store, event.get("headers") or {})
    statement = {
        "Action": "execute-api:Invoke",
        "Effect": "Allow" if device_id else "Deny",
        "Resource": event["methodArn"],
    }
    policy = {"Version": "2012-10-17", "Statement": [statement]}
    return {"principalId": device_id or "unknown", "policyDocument": policy}


def _header(headers: Mapping[str, str], name: str) -> str:
    return next((value for key, value in headers.items() if key.lower() == name), "")


def is_id(text: str) -> bool:
    return isinstance(text, str) and 0 < len(text.encode(errors="replace")) <= ID_BYTES


def _hashed(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()

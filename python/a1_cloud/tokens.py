"""Binds a token to a device id. Only the token's hash is stored."""

import secrets
from collections.abc import Mapping

from . import _core
from .records import TOKEN, Records
from .store import Item, Store
from .types import Json

ID_BYTES = 128
# In the authorizer's context: which of the robot's tokens a connection showed.
SERIAL = "token_serial"


def new_token() -> str:
    return secrets.token_urlsafe(32)


def add_robot(store: Store, device_id: str, token: str | None = None) -> str:
    """Gives the robot's token, which replaces any earlier one."""
    token = new_token() if token is None else token.strip()
    if not token or not is_id(device_id):
        raise ValueError(f"a robot needs a token, and an id of 1 to {ID_BYTES} bytes")

    def replace(old: Item | None) -> tuple[Item, None]:
        credentials = _core.Credentials(old.text if old else None)
        credentials.replace(_encodable(token))
        return Item(credentials.stored()), None

    Records(store).change(device_id, TOKEN, replace)
    return token


def claimed(headers: Mapping[str, str]) -> Json | None:
    """An event's `authorizer` for whoever the headers name, without any check of the token."""
    device_id = _header(headers, "x-device-id")
    return {"principalId": device_id} if is_id(device_id) else None


def proven(store: Store, headers: Mapping[str, str]) -> Json | None:
    """The same with the token's serial, and only if the token is that robot's."""
    caller = claimed(headers)
    scheme, _, token = _header(headers, "authorization").partition(" ")
    if caller is None or scheme.lower() != "bearer":
        return None
    credentials = Records(store).credentials(caller["principalId"])
    serial = credentials.admit(_encodable(token.strip())) if credentials else None
    return None if serial is None else {**caller, SERIAL: str(serial)}


def authorize(store: Store, event: Json) -> Json:
    """A Lambda authorizer for `$connect`. The device id becomes the `principalId`."""
    caller = proven(store, event.get("headers") or {})
    statement = {
        "Action": "execute-api:Invoke",
        "Effect": "Allow" if caller else "Deny",
        "Resource": event["methodArn"],
    }
    policy = {"Version": "2012-10-17", "Statement": [statement]}
    if caller is None:
        return {"principalId": "unknown", "policyDocument": policy}
    context = {SERIAL: caller[SERIAL]}
    return {"principalId": caller["principalId"], "policyDocument": policy, "context": context}


def _header(headers: Mapping[str, str], name: str) -> str:
    return next((value for key, value in headers.items() if key.lower() == name), "")


def is_id(text: str) -> bool:
    return isinstance(text, str) and 0 < len(text.encode(errors="replace")) <= ID_BYTES


def require_id(device_id: str) -> None:
    if not is_id(device_id):
        raise ValueError(f"{device_id!r} is not a robot's id")


def _encodable(token: str) -> str:
    """A header may hold a lone surrogate, which Rust's text cannot."""
    return token.encode(errors="replace").decode()

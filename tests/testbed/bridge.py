"""The bridge's binary, and the folder that it runs in."""

import json
import os
from pathlib import Path

from .device import SOCKET

type Setting = str | int | bool | list[str]

ROOT = Path(__file__).parents[2]


def binary(build: str) -> str:
    return os.environ.get("A1_BRIDGE", str(ROOT / "target" / build / "a1-bridge"))


def write_settings(home: Path, cloud_url: str, /, **settings: Setting) -> Path:
    """Gives the settings file. The setting `cloud.acks` is spelled `cloud_acks`."""
    lines = ['device_id = "a1-0001"', 'state_dir = "state"']
    tables = {"cloud_url": cloud_url, "device_endpoint": f"unix:{SOCKET}", **settings}
    lines += (f"{key.replace('_', '.', 1)} = {json.dumps(value)}" for key, value in tables.items())
    config = home / "bridge.toml"
    config.write_text("\n".join(lines))
    return config

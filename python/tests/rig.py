"""Real bridges with simulated robots, and ways to wait for them."""

import os
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).parents[2]
BINARY = os.environ.get("A1_BRIDGE", str(ROOT / "target/debug/a1-bridge"))


def until(probe, what, patience_s=90):
    deadline = time.monotonic() + patience_s
    while not (found := probe()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {patience_s} s for {what}")
        time.sleep(0.05)
    return found


@contextmanager
def running(command, **options):
    child = subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True, **options)
    try:
        yield child
    finally:
        os.killpg(child.pid, 15)
        child.wait()


def fleet(url, count, *options):
    command = [BINARY, "sim", "--fleet", str(count), "--cloud", url, "--speed", "200", *options]
    return running(command, stdout=subprocess.DEVNULL, env={**os.environ, "RUST_LOG": "error"})


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def move(step_id, room, *after):
    params = {"position": room}
    return {"cloud_step_id": step_id, "capability": "move", "params": params, "depends_on": after}

"""Real bridges with simulated robots, and ways to wait for them."""

import os
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

# Not left to pytest, since model.py also runs as a program.
sys.path.append(str(Path(__file__).parents[2] / "tests"))

from testbed import waiting
from testbed.bridge import ROOT, binary
from testbed.plans import capability
from testbed.system import free_port

__all__ = ["BINARY", "ROOT", "fleet", "free_port", "listens", "move", "running", "until"]

BINARY = binary("debug")


def until(probe, what, patience_s=90):
    # Most probes read a database, so they come less often.
    return waiting.until(probe, what, patience_s, pause_s=0.05)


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


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def move(step_id, room, *after):
    return {"cloud_step_id": step_id, **capability("move", position=room), "depends_on": after}

"""Real bridges with simulated robots, and ways to wait for them."""

import json
import os
import socket
import subprocess
import sys
import threading
from contextlib import closing, contextmanager
from pathlib import Path

# Not left to pytest, since model.py also runs as a program.
sys.path.append(str(Path(__file__).parents[2] / "tests"))

from testbed import waiting
from testbed.bridge import ROOT, binary  # noqa: F401 - for the tests
from testbed.plans import capability
from testbed.system import free_port  # noqa: F401 - for the tests

from a1_cloud.tokens import authorize

BINARY = binary("debug")
PROGRAM = Path(sys.executable).with_name("a1-cloud")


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


@contextmanager
def serving(gateway, cloud):
    with closing(gateway):
        threading.Thread(target=gateway.serve, args=[cloud], daemon=True).start()
        yield


@contextmanager
def serve_command(folder, *options):
    """Gives the process of `a1-cloud serve`, and its URL."""
    command = [PROGRAM, "serve", "--port", "0", *options]
    with running(command, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
        yield server, server.stdout.readline().split()[-1]


def hear(cloud, message, connection=1, kind="MESSAGE", **caller):
    """Hands the cloud a gateway's event from the robot a1."""
    request = {"connectionId": f"c{connection}", "connectedAt": connection, "eventType": kind}
    request["authorizer"] = {"principalId": "a1", **caller}
    return cloud.handle({"requestContext": request, "body": json.dumps(message)})


def ended(cloud, robot, workflow):
    return until(lambda: (goal := cloud.goal(robot, workflow)).end and goal, workflow)


def credentials(device_id, token):
    return {"Authorization": f"Bearer {token}", "X-Device-Id": device_id}


def effect(store, headers):
    answer = authorize(store, {"headers": headers, "methodArn": "arn"})
    return answer["policyDocument"]["Statement"][0]["Effect"]


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def move(step_id, room, *after):
    return {"cloud_step_id": step_id, **capability("move", position=room), "depends_on": after}

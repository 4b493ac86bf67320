"""The step hand-off of two durable workflow engines: `peers.py dbos|restate FOLDER`.

Each runs a chain of steps that sleep for 100 ms, and prints the gaps between them and its peak
RSS as JSON.
"""

import asyncio
import json
import os
import resource
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

from testbed.system import free_port, proc_counter

STEPS = 160
STEP_S = 0.1
WARM_UP = 10
starts: list[float] = []
ends: list[float] = []


def run_dbos(folder: Path) -> int:
    from dbos import DBOS

    url = f"sqlite:///{folder}/dbos.sqlite"
    DBOS(config={"name": "bench", "system_database_url": url, "log_level": "ERROR"})

    @DBOS.step()
    def mark() -> None:
        starts.append(time.perf_counter())
        time.sleep(STEP_S)
        ends.append(time.perf_counter())

    @DBOS.workflow()
    def steps() -> None:
        for _ in range(STEPS):
            mark()

    DBOS.launch()
    steps()
    DBOS.destroy()
    return 0


def post_when_up(url: str, body: dict[str, str] | None) -> None:
    data = json.dumps(body).encode() if body else None
    headers = {"content-type": "application/json"} if body else {}
    for _ in range(120):
        try:
            urllib.request.urlopen(urllib.request.Request(url, data, headers, method="POST")).read()
        except OSError:
            time.sleep(0.5)
        else:
            return
    raise TimeoutError(url)


def run_restate(folder: Path) -> int:
    import hypercorn.asyncio
    import restate

    service = restate.Service("bench")
    admin, ingress, handlers = (f"127.0.0.1:{free_port()}" for _ in range(3))

    async def mark() -> None:
        starts.append(time.perf_counter())
        await asyncio.sleep(STEP_S)
        ends.append(time.perf_counter())

    @service.handler()
    async def steps(context: restate.Context) -> None:
        for _ in range(STEPS):
            await context.run_typed("mark", mark)

    def invoke() -> None:
        post_when_up(f"http://{admin}/deployments", {"uri": f"http://{handlers}"})
        post_when_up(f"http://{ingress}/bench/steps", None)

    async def serve() -> None:
        config = hypercorn.Config()
        config.bind, config.errorlog = [handlers], None
        app = restate.app([service])
        await hypercorn.asyncio.serve(
            app, config, shutdown_trigger=lambda: asyncio.to_thread(invoke)
        )

    environment = {
        "DO_NOT_TRACK": "1",
        "RESTATE_DISABLE_TELEMETRY": "true",
        "RESTATE_ADVERTISED_HOST": "127.0.0.1",
        "RESTATE_ADMIN__BIND_ADDRESS": admin,
        "RESTATE_INGRESS__BIND_ADDRESS": ingress,
    }
    command = [os.environ["RESTATE"], "--bind-ip", "127.0.0.1", "--base-dir", str(folder)]
    quiet = subprocess.DEVNULL
    with subprocess.Popen(command, env=environment, stdout=quiet, stderr=quiet) as server:
        try:
            asyncio.run(serve())
            return proc_counter(server.pid, "status", "VmHWM")
        finally:
            server.terminate()


if __name__ == "__main__":
    server_kib = {"dbos": run_dbos, "restate": run_restate}[sys.argv[1]](Path(sys.argv[2]))
    peak_kib = server_kib + resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    gaps = [start - end for end, start in zip(ends[WARM_UP:-1], starts[WARM_UP + 1 :], strict=True)]
    print(json.dumps({"gaps": gaps, "peak_mib": peak_kib / 1024}))

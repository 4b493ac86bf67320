"""A real bridge and a simulated robot, as processes that can be spoken to."""

import json
import os
import queue
import subprocess
import threading
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Self

from .types import Json

PATIENCE_S = 60


class SimulatedRobot:
    """`bridge` is the `a1-bridge` command. `cloud_settings` are lines of its `[cloud]` table."""

    def __init__(
        self,
        bridge: str,
        url: str,
        device_id: str,
        speed: float,
        catalog: Path | None = None,
        cloud_settings: str = "",
    ) -> None:
        # All that the robot has done, as `a1-bridge sim --json` prints it.
        self.journal: list[Json] = []
        # What the cloud said first.
        self.unprompted: queue.Queue[Json] = queue.Queue()
        self._outcomes: queue.Queue[Json] = queue.Queue()
        with ExitStack() as self._stack:
            self.folder = Path(self._stack.enter_context(TemporaryDirectory(prefix="a1-")))
            endpoint = f"unix:{self.folder}/sim.sock"
            self._sim = self._start(
                bridge, "sim", "--json", "--listen", endpoint, "--speed", f"{speed}"
            )
            if not _pipe(self._sim.stdout).readline():
                raise OSError(f"the simulator did not start: {self.log()}")
            site = f"catalog = {json.dumps(str(catalog.resolve()))}" if catalog else ""
            (self.folder / "bridge.toml").write_text(
                f'device_id = "{device_id}"\nstate_dir = "state"\n{site}\n'
                f'[cloud]\nurl = "{url}"\n{cloud_settings}\n[device]\nendpoint = "{endpoint}"\n'
            )
            self._bridge = self._start(
                bridge, "run", "--turns", "--config", f"{self.folder}/bridge.toml"
            )
            _follow(_pipe(self._sim.stdout), self.journal.append)
            _follow(_pipe(self._bridge.stdout), self._sort)
            self._stack = self._stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def say(self, utterance: str, speaker_context: Json | None = None) -> Json:
        """Gives the turn's outcome."""
        _write(self._bridge, {"utterance": utterance, "speaker_context": speaker_context})
        try:
            return self._outcomes.get(timeout=PATIENCE_S)
        except queue.Empty:
            raise OSError(f"the bridge gave no outcome: {self.log()}") from None

    def happen(self, happening: Json) -> None:
        _write(self._sim, happening)

    def log(self) -> str:
        return (self.folder / "log").read_text()

    def _sort(self, outcome: Json) -> None:
        is_unprompted = outcome["turn_id"] is None and outcome["status"] == "answered"
        (self.unprompted if is_unprompted else self._outcomes).put(outcome)

    def _start(self, *command: str) -> subprocess.Popen[str]:
        log = self._stack.enter_context(open(self.folder / "log", "a"))  # noqa: SIM115
        process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
            env={"RUST_LOG": "debug", **os.environ},
        )
        self._stack.callback(process.wait)
        self._stack.callback(process.kill)
        self._stack.callback(_pipe(process.stdin).close)
        return process


def _pipe(pipe: IO[str] | None) -> IO[str]:
    assert pipe is not None
    return pipe


def _write(process: subprocess.Popen[str], message: Json) -> None:
    print(json.dumps(message), file=_pipe(process.stdin), flush=True)


def _follow(lines: IO[str], take: Callable[[Json], None]) -> None:
    def read() -> None:
        with lines:
            for line in lines:
                take(json.loads(line))

    threading.Thread(target=read, daemon=True).start()

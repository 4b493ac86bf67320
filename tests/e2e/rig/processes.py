"""`a1-bridge run` and `a1-bridge sim`, as child processes."""

import json
import os
import resource
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from testbed import Json
from testbed.bridge import Setting, binary, write_settings
from testbed.device import SOCKET
from testbed.system import proc_counter
from testbed.waiting import PATIENCE_S, matching, until

from .cloud import TOKEN

BINARY = binary("debug")


class Process:
    """A child whose output is gathered line by line."""

    def __init__(self, command: Sequence[str], lines: list[str], **environment: str) -> None:
        self.child = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            env={**os.environ, "RUST_LOG": os.environ.get("RUST_LOG", "trace"), **environment},
            # The child then ignores SIGXFSZ, as Python does: a write past its limit just fails.
            restore_signals=False,
        )
        self._reader = threading.Thread(target=self._gather, args=(lines,), daemon=True)
        self._reader.start()

    def wait(self) -> int:
        code = self.child.wait(PATIENCE_S)
        self._reader.join()
        return code

    def kill(self) -> None:
        self.child.kill()
        self.wait()

    def _gather(self, lines: list[str]) -> None:
        for line in self.child.stdout or ():
            lines.append(line)


class Simulator:
    def __init__(self, home: Path, speed: int, options: Sequence[str]) -> None:
        self._lines: list[str] = []
        listen = ["--listen", f"unix:{home / SOCKET}", "--speed", str(speed), "--json"]
        self._process = Process([BINARY, "sim", *listen, *options], self._lines)
        until(lambda: any("listening" in line for line in self._lines), "the simulator")

    def journal(self, did: str) -> list[Json]:
        """What the robot really did."""
        entries = [json.loads(line) for line in list(self._lines) if line.startswith("{")]
        if any("lines_lost" in entry for entry in entries):
            raise AssertionError("the simulator's journal has a gap")
        return matching(entries, did=did)

    def expect(self, did: str) -> Json:
        return until(lambda: self.journal(did), f"the robot to have {did}")[0]

    def submissions(self) -> list[tuple[str, str]]:
        """The workflow and step of each task, in order."""
        tasks = (entry["task"] for entry in self.journal("submitted"))
        return [(task["cloud_workflow_id"], task["cloud_step_id"]) for task in tasks]

    def inject(self, do: str, **fields: object) -> None:
        before = len(self._lines)
        print(json.dumps({"do": do, **fields}), file=self._process.child.stdin, flush=True)
        until(lambda: any('"happened"' in line for line in self._lines[before:]), do)

    def close(self) -> None:
        self._process.kill()


class Bridge:
    """One settings file and state directory, through any number of starts."""

    process: Process

    def __init__(self, home: Path, url: str, settings: Mapping[str, Setting]) -> None:
        self.config = write_settings(home, url, **{"cloud_token_file": "token", **settings})
        self.token_file = home / "token"
        self.state_dir = home / "state"
        self.log: list[str] = []
        self.token_file.write_text(f"{TOKEN}\n")

    def start(self, **environment: str) -> Bridge:
        # Without this, root writes to read-only files.
        unprivileged = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"]
        command = [BINARY, "run", "--config", str(self.config)]
        self.process = Process(
            [*unprivileged, *command] if os.geteuid() == 0 else command, self.log, **environment
        )
        return self

    def kill(self) -> None:
        self.process.kill()

    def terminate(self) -> tuple[int, float]:
        """Sends SIGTERM. Returns the exit code and the seconds until it."""
        sent = time.monotonic()
        self.process.child.terminate()
        return self.process.wait(), time.monotonic() - sent

    def expect_log(self, text: str) -> str:
        return until(lambda: [line for line in list(self.log) if text in line], repr(text))[0]

    def limit_files(self, size: int) -> None:
        """Makes each write beyond this offset fail, as on a full disk."""
        limits = (size, resource.RLIM_INFINITY)
        resource.prlimit(self.process.child.pid, resource.RLIMIT_FSIZE, limits)

    def memory_kib(self, field: str = "VmRSS") -> int:
        return proc_counter(self.process.child.pid, "status", field)

    def written_bytes(self) -> int:
        """What the store's thread has passed to write calls."""
        pid = self.process.child.pid
        for task in Path(f"/proc/{pid}/task").iterdir():
            if (task / "comm").read_text().strip() == "a1-store":
                return proc_counter(pid, f"task/{task.name}/io", "wchar")
        raise LookupError("the store has no thread")

    def context_switches(self) -> int:
        kinds = ("voluntary_ctxt_switches", "nonvoluntary_ctxt_switches")
        return sum(proc_counter(self.process.child.pid, "task/*/status", kind) for kind in kinds)

    def disk_bytes(self) -> int:
        return sum(path.stat().st_size for path in self.state_dir.rglob("*") if path.is_file())

    def close(self) -> None:
        if hasattr(self, "process"):
            self.kill()
        if "PYTEST_CURRENT_TEST" in os.environ:
            sys.stderr.writelines(self.log[-60:])
        if any("secret-" in line for line in self.log):
            raise AssertionError("the log shows a token")

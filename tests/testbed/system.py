"""What Linux offers for watching a process and for reaching it."""

import json
import socket
import subprocess
from pathlib import Path
from urllib.request import Request


def proc_counter(pid: int, files: str, name: str) -> int:
    """A figure from /proc/PID, summed over the files that match, as in `task/*/status`."""
    figures = [
        int(line.split()[1])
        for path in Path(f"/proc/{pid}").glob(files)
        for line in path.read_text().splitlines()
        if line.startswith(f"{name}:")
    ]
    if not figures:
        raise LookupError(f"no {name} in /proc/{pid}/{files}")
    return sum(figures)


def build_preload(source: Path, folder: Path) -> Path:
    """Compiles a C file into a library for LD_PRELOAD."""
    library = folder / f"{source.stem}.so"
    flags = ["-std=gnu23", "-shared", "-fPIC", "-Wall", "-Wextra", "-Werror"]
    subprocess.run(["cc", *flags, "-o", library, source], check=True)
    return library


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port: int = listener.getsockname()[1]
        return port


def json_request(url: str, body: object = None) -> Request:
    """A POST of `body`, or a GET without one."""
    data = None if body is None else json.dumps(body).encode()
    return Request(url, data, {"Content-Type": "application/json"})

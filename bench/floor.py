"""What no durable hand-off can beat: one socket round trip and one synced 4 KiB write."""

import os
import socket
import time
from pathlib import Path


class Floor:
    def __init__(self, folder: Path) -> None:
        self.socket, far = socket.socketpair()
        self.child = os.fork()
        if self.child == 0:
            self.socket.close()
            serve(far, folder / "floor")
        far.close()

    def sample(self, count: int, pause_s: float = 0) -> list[float]:
        """`pause_s` lets the machine go idle before each one, as it does while a task runs."""
        gaps = []
        for _ in range(count):
            if pause_s:
                time.sleep(pause_s)
            start = time.perf_counter()
            self.socket.send(b".")
            self.socket.recv(1)
            gaps.append(time.perf_counter() - start)
        return gaps

    def close(self) -> None:
        self.socket.close()
        os.waitpid(self.child, 0)


def serve(connection: socket.socket, path: Path) -> None:
    # The block exists beforehand, so that a sync has no metadata to write.
    with path.open("wb", buffering=0) as file:
        file.write(bytes(1 << 20))
        os.fsync(file.fileno())
        while connection.recv(1):
            os.pwrite(file.fileno(), os.urandom(4096), 0)
            os.fdatasync(file.fileno())
            connection.send(b".")
    os._exit(0)

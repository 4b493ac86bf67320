"""The figures of what ships: the path through JNI and the Java shell, and the arm64 library."""

import json
import re
import subprocess
import zipfile
from collections.abc import Iterator
from statistics import median

from figures import Row, against, ms, p99


def run(script: str) -> str:
    return subprocess.run([script], check=True, stdout=subprocess.PIPE, text=True).stdout


def jni(over_socket: list[float]) -> Iterator[Row]:
    printed = re.findall(r"^samples (\S+) (.*)$", run("scripts/android/bench-jni"), re.MULTILINE)
    seconds = {name: [nanos / 1e9 for nanos in json.loads(samples)] for name, samples in printed}
    hand_offs, cancels = seconds["hand-off"], seconds["cancel"]
    figure = f"{against(hand_offs, over_socket, "the socket's")}, p99 {ms(p99(hand_offs))}"
    yield "Hand-off through JNI, after a step of 100 ms", figure, "2× the socket's"
    yield "The test harness's share of that", ms(median(seconds["harness"])), ""
    figure = f"{ms(median(cancels))}, p99 {ms(p99(cancels))}"
    yield "Cancel to cancelTask through JNI", figure, "2 ms, p99 10 ms"


def library() -> Iterator[Row]:
    apk = next(line for line in run("scripts/build-apk").splitlines() if line.endswith(".apk"))
    with zipfile.ZipFile(apk) as archive:
        size = sum(it.file_size for it in archive.infolist() if it.filename.endswith(".so"))
    yield "The arm64 library", f"{size:,} bytes", "4,000,000"

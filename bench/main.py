"""Prints the bridge's figures, from one run, as a Markdown table."""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import android
import figures
from figures import Row
from floor import Floor

# These install more than the bridge itself needs.
PEERS = {"dbos", "restate"}
ANDROID = {"jni", "library"}


def peer(name: str, folder: Path, ours: list[float]) -> Iterator[Row]:
    command = [sys.executable, str(Path(__file__).with_name("peers.py")), name, str(folder)]
    report = json.loads(subprocess.check_output(command).splitlines()[-1])
    figure = figures.against(report["gaps"], ours, "the bridge")
    yield (
        f"Hand-off of {name}, after a step of 100 ms",
        f"{figure}, in {report['peak_mib']:.0f} MiB",
        "10× the bridge",
    )


def main() -> None:
    hand_offs: list[float] = []
    groups: dict[str, Callable[[Path], Iterator[Row]]] = {
        "hand-off": lambda folder: figures.hand_off(folder, floor, hand_offs),
        "slow-flash": figures.slow_flash,
        "dbos": lambda folder: peer("dbos", folder, hand_offs),
        "restate": lambda folder: peer("restate", folder, hand_offs),
        "jni": lambda _: android.jni(hand_offs),
        "library": lambda _: android.library(),
        "turn": lambda folder: figures.turn(folder, floor),
        "management": figures.management,
        "footprint": figures.footprint,
        "flash": figures.flash,
        "cancel": lambda folder: figures.cancel(folder, 0),
        "slow-cancel": lambda folder: figures.cancel(folder, 50),
        "restart": figures.restart,
        "growth": figures.growth,
        "commands": figures.commands,
        "scenario": figures.scenario_growth,
        "console": lambda _: figures.console(),
    }
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument(
        "--peers", action="store_true", help="measure Restate, DBOS and the Android parts too"
    )
    parser.add_argument("--only", nargs="+", choices=groups.keys() - PEERS)
    options = parser.parse_args()
    wanted = set(options.only or groups.keys() - PEERS - (set() if options.peers else ANDROID))
    if options.peers:
        wanted |= PEERS
    if wanted & (PEERS | {"jni"}):
        wanted.add("hand-off")

    print("| Figure | Measured | Goal |\n|---|---|---|")
    with tempfile.TemporaryDirectory(prefix="a1-bench-") as scratch:
        floor = Floor(Path(scratch))
        for name, measure in groups.items():
            if name in wanted:
                folder = Path(scratch, name)
                folder.mkdir()
                for row in measure(folder):
                    print("| " + " | ".join(row) + " |", flush=True)
        floor.close()


if __name__ == "__main__":
    main()

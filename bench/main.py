"""Prints the bridge's figures, from one run, as a Markdown table."""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import figures
from figures import Row
from floor import Floor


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
        "turn": lambda folder: figures.turn(folder, floor),
        "management": figures.management,
        "footprint": figures.footprint,
        "flash": figures.flash,
        "cancel": lambda folder: figures.cancel(folder, 0),
        "slow-cancel": lambda folder: figures.cancel(folder, 50),
        "restart": figures.restart,
        "growth": figures.growth,
        "commands": figures.commands,
        "console": lambda _: figures.console(),
    }
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("--peers", action="store_true", help="measure Restate and DBOS too")
    parser.add_argument("--only", nargs="+", choices=groups.keys() - {"dbos", "restate"})
    options = parser.parse_args()
    wanted = set(options.only or groups) - {"dbos", "restate"}
    if options.peers:
        wanted |= {"hand-off", "dbos", "restate"}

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

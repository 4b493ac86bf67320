"""The `a1-cloud` commands for a fleet."""

import argparse
import dataclasses
import json
from collections.abc import Callable
from pathlib import Path
from typing import get_args

from .fleet import Fleet
from .types import Mode


def add_commands(command: Callable[..., argparse.ArgumentParser]) -> None:
    configure = command("configure", "set robots' whole configuration, and print its version")
    chosen = configure.add_mutually_exclusive_group(required=True)
    chosen.add_argument("--robots", nargs="+", metavar="ROBOT")
    chosen.add_argument("--all", action="store_true", help="every robot that `fleet` lists")
    configure.add_argument("--version", type=int, help="one above the fleet's highest if absent")
    configure.add_argument("--vocabulary", type=Path, help="a TOML file of tokens and aliases")
    configure.add_argument("--mode", choices=get_args(Mode.__value__))
    configure.add_argument("--disable", nargs="+", default=[], metavar="CAPABILITY")
    configure.add_argument("--unchecked", action="store_true", help="let only the robots judge it")
    command("fleet", "print the robots' versions, failures and evidence coverage")
    command("rotate-token", "give a robot a new token over its link", "robot")
    command("rotation", "print where a robot's token rotation stands", "robot")
    command("status", "ask a robot about one workflow", "robot", "workflow")
    recording = command("recording", "fetch a recording from a robot into a file", "robot", "file")
    recording.add_argument("--name", help="one that it has saved; a new one if absent")


def run(args: argparse.Namespace, fleet: Fleet) -> None:
    match args.command:
        case "configure":
            print(_configure(args, fleet))
        case "fleet":
            show(dataclasses.asdict(fleet.view()))
        case "rotate-token":
            try:
                fleet.rotate_token(args.robot)
            except KeyError as error:
                raise ValueError(*error.args) from None
        case "rotation":
            show(dataclasses.asdict(fleet.rotation(args.robot)))
        case "status":
            if (status := fleet.workflow_status(args.robot, args.workflow)) is None:
                raise ValueError(f"{args.robot!r} does not know a workflow {args.workflow!r}")
            show(status)
        case "recording":
            recording = fleet.fetch_recording(args.robot, args.name)
            # It holds what happened in someone's home.
            Path(args.file).touch(mode=0o600)
            if Path(args.file).is_file():
                Path(args.file).chmod(0o600)
            Path(args.file).write_text(recording.text, encoding="utf-8")
            show({"name": recording.name, "saved": recording.saved})


def _configure(args: argparse.Namespace, fleet: Fleet) -> int:
    if not (robots := args.robots or fleet.robots()):
        raise ValueError("no robot has connected yet; name some with --robots")
    version: int = fleet.view().next_version if args.version is None else args.version
    fleet.configure(
        robots,
        version,
        args.vocabulary.read_text(encoding="utf-8-sig") if args.vocabulary else "",
        mode=args.mode,
        disabled=args.disable,
        check=not args.unchecked,
    )
    return version


def show(value: object) -> None:
    print(json.dumps(value, ensure_ascii=False, indent=2))

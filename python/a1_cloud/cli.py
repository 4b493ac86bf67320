"""The `a1-cloud` command."""

import argparse
import dataclasses
import json
import logging
import os
import runpy
import shutil
import sqlite3
import sys
from contextlib import closing, suppress
from pathlib import Path
from types import SimpleNamespace

from . import Callbacks, Catalog, Cloud, Refused, SqliteStore, Store, fleet_cli
from . import score as scoring
from .local import LocalGateway
from .shim import shim
from .tokens import add_robot


def main() -> None:
    logging.basicConfig(format="%(asctime)s %(message)s")
    args = _parser().parse_args()
    try:
        with suppress(KeyboardInterrupt):
            _run_planner(args) if args.command in ("planner", "score") else _run(args)
    except Refused as refusal:
        sys.exit(f"a1-cloud: {refusal}\n{refusal.user_message}")
    except (OSError, ValueError, sqlite3.Error) as error:
        sys.exit(f"a1-cloud: {error}")


def _parser() -> argparse.ArgumentParser:
    common = argparse.ArgumentParser(add_help=False)
    common.add_argument("--db", default="a1-cloud.sqlite", help="the SQLite file (%(default)s)")
    common.add_argument("--table", help="a DynamoDB table to use instead")
    common.add_argument("--catalog", type=Path, help="the robots' site catalog")
    parser = argparse.ArgumentParser("a1-cloud", description="The cloud's side of the A1 bridge.")
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, summary: str, *arguments: str) -> argparse.ArgumentParser:
        added = commands.add_parser(name, parents=[common], help=summary, description=summary)
        for argument in arguments:
            added.add_argument(argument)
        return added

    serve = command("serve", "accept bridges on this machine")
    serve.add_argument("--port", type=int, default=8800)
    serve.add_argument("--allow-guests", action="store_true", help="obey unidentified voices too")
    serve.add_argument("--check-tokens", action="store_true", help="admit only added robots")
    planner = command("planner", "serve a planner to `a1-bridge console --planner`")
    planner.add_argument("--port", type=int, default=8900)
    score = command("score", "score a planner by what a simulated robot does")
    score.add_argument("--cases", type=Path, default=scoring.CASES, help="utterances of your own")
    score.add_argument("--bridge", default="a1-bridge", help="the command (%(default)s)")
    score.add_argument("--json", action="store_true", help="print only the totals, as JSON")
    for it in (serve, planner, score):
        it.add_argument(
            "--callbacks", help="a Python file with planner, on_decision and the others"
        )
        it.add_argument("--endpoint", help="plan with the model at this OpenAI-compatible address")
        it.add_argument("--model", help="its name; a key is read from A1_PLANNER_KEY")
    command("send", "check a plan file, send it, and print its workflow's id", "robot", "plan")
    command("goal", "print where a workflow stands", "robot", "workflow")
    command("cancel", "cancel a workflow", "robot", "workflow")
    command("stop", "stop a robot's moving and cleaning", "robot")
    command("add-robot", "print a new token for a robot; its old one stops working", "robot")
    fleet_cli.add_commands(command)
    return parser


def _store(args: argparse.Namespace) -> Store:
    if args.table:
        from .aws import DynamoStore  # boto3 is optional.

        return DynamoStore(args.table)
    # A command in a file that no server reads would never be sent.
    if args.command not in ("serve", "add-robot") and not Path(args.db).exists():
        raise ValueError(f"{args.db}: no such file; give the --db that `serve` uses")
    return SqliteStore(args.db)


def _callbacks(args: argparse.Namespace) -> Callbacks:
    names = runpy.run_path(args.callbacks) if args.callbacks else {}
    callbacks = Callbacks.of(SimpleNamespace(**names))
    if not (args.endpoint or args.model):
        return callbacks
    if not (args.endpoint and args.model) or callbacks.planner:
        raise ValueError("give --endpoint with --model, or a --callbacks file with a planner")
    try:
        from .planner import OpenAIPlanner
    except ModuleNotFoundError:
        raise ValueError("--endpoint needs the extra `planner`: pip install openai") from None
    planner = OpenAIPlanner(args.endpoint, args.model, os.environ.get("A1_PLANNER_KEY"))
    steps = callbacks.on_cloud_step or planner.cloud_step
    return dataclasses.replace(callbacks, planner=planner, on_cloud_step=steps)


def _run_planner(args: argparse.Namespace) -> None:
    if (callbacks := _callbacks(args)).planner is None:
        raise ValueError("give --endpoint with --model, or a --callbacks file with a planner")
    if args.command == "planner":
        with shim(callbacks, args.port) as server:
            print(f"listening on http://127.0.0.1:{server.server_port}/", flush=True)
            server.serve_forever()
        return
    if shutil.which(args.bridge) is None:
        raise ValueError(f"{args.bridge} is not on the PATH; install it, or give --bridge")
    results = []
    for result in scoring.score(callbacks, scoring.load(args.cases), args.bridge, args.catalog):
        results.append(result)
        if not args.json:
            print(scoring.line(result), flush=True)
    print(json.dumps(scoring.summary(results), indent=None if args.json else 2))
    if not all(result.passed for result in results):
        sys.exit(1)


def _run(args: argparse.Namespace) -> None:
    store, catalog = _store(args), Catalog(args.catalog)
    cloud = Cloud(store, catalog=catalog)
    if args.command in ("send", "stop", "cancel") and not cloud.robot(args.robot).connected:
        print(f"a1-cloud: {args.robot!r} is not connected now", file=sys.stderr)
    match args.command:
        case "serve":
            callbacks, guests = _callbacks(args), args.allow_guests
            with closing(LocalGateway(args.port, args.check_tokens)) as gateway:
                print(f"listening on {gateway.url}", flush=True)
                gateway.serve(Cloud(store, gateway.post, callbacks, catalog, allow_guests=guests))
        case "send":
            plan = Path(args.plan).read_text(encoding="utf-8-sig")
            cloud.check(args.robot, plan)
            print(cloud.send(args.robot, plan))
        case "goal":
            if (goal := cloud.goal(args.robot, args.workflow)) is None:
                raise ValueError(f"{args.robot!r} has no workflow {args.workflow!r}")
            print(json.dumps(dataclasses.asdict(goal), ensure_ascii=False, indent=2))
        case "cancel":
            cloud.cancel(args.robot, args.workflow)
        case "stop":
            print(cloud.stop(args.robot))
        case "add-robot":
            print(add_robot(store, args.robot))
        case _:
            fleet_cli.run(args, cloud.fleet)

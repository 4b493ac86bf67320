"""The `a1-cloud` command."""

import argparse
import dataclasses
import logging
import sqlite3
import sys
from contextlib import closing, suppress
from pathlib import Path

from . import Catalog, Cloud, Refused, SqliteStore, Store, fleet_cli, planner_cli
from .local import LocalGateway
from .tokens import add_robot


def main() -> None:
    logging.basicConfig(format="%(asctime)s %(message)s")
    args = _parser().parse_args()
    try:
        with suppress(KeyboardInterrupt):
            run = planner_cli.run if args.command in planner_cli.COMMANDS else _run
            run(args)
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
    planner_cli.add_callback_options(serve)
    planner_cli.add_commands(command)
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


def _run(args: argparse.Namespace) -> None:
    store, catalog = _store(args), Catalog(args.catalog)
    cloud = Cloud(store, catalog=catalog)
    if args.command in ("send", "stop", "cancel") and not cloud.robot(args.robot).connected:
        print(f"a1-cloud: {args.robot!r} is not connected now", file=sys.stderr)
    match args.command:
        case "serve":
            callbacks, guests = planner_cli.load_callbacks(args), args.allow_guests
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
            fleet_cli.show(dataclasses.asdict(goal))
        case "cancel":
            cloud.cancel(args.robot, args.workflow)
        case "stop":
            print(cloud.stop(args.robot))
        case "add-robot":
            print(add_robot(store, args.robot))
        case _:
            fleet_cli.run(args, cloud.fleet)

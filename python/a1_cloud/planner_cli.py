"""The `a1-cloud` commands for a planner, and the options that name the user's code."""

import argparse
import dataclasses
import json
import os
import runpy
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace

from . import score as scoring
from .shim import shim
from .types import Callbacks

COMMANDS = ("planner", "score")
ONE_PLANNER = "give --endpoint with --model, or a --callbacks file with a planner"


def add_commands(command: Callable[..., argparse.ArgumentParser]) -> None:
    planner = command("planner", "serve a planner to `a1-bridge console --planner`")
    planner.add_argument("--port", type=int, default=8900)
    score = command("score", "score a planner by what a simulated robot does")
    score.add_argument("--cases", type=Path, default=scoring.CASES, help="utterances of your own")
    score.add_argument("--bridge", default="a1-bridge", help="the command (%(default)s)")
    score.add_argument("--json", action="store_true", help="print only the totals, as JSON")
    add_callback_options(planner)
    add_callback_options(score)


def add_callback_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--callbacks", help="a Python file with planner, on_decision and the others")
    add("--endpoint", help="plan with the model at this OpenAI-compatible address")
    add("--model", help="its name; a key is read from A1_PLANNER_KEY")


def load_callbacks(args: argparse.Namespace) -> Callbacks:
    names = runpy.run_path(args.callbacks) if args.callbacks else {}
    callbacks = Callbacks.of(SimpleNamespace(**names))
    if not (args.endpoint or args.model):
        return callbacks
    if not (args.endpoint and args.model) or callbacks.planner:
        raise ValueError(ONE_PLANNER)
    try:
        from .planner import OpenAIPlanner
    except ModuleNotFoundError:
        raise ValueError("--endpoint needs the extra `planner`: pip install openai") from None
    planner = OpenAIPlanner(args.endpoint, args.model, os.environ.get("A1_PLANNER_KEY"))
    steps = callbacks.on_cloud_step or planner.cloud_step
    return dataclasses.replace(callbacks, planner=planner, on_cloud_step=steps)


def run(args: argparse.Namespace) -> None:
    if (callbacks := load_callbacks(args)).planner is None:
        raise ValueError(ONE_PLANNER)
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

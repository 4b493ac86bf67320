"""Makes commands from what the user's code gives."""

import json
import uuid
from typing import Literal

from . import _core
from .admission import Catalog, plan_text, refusals
from .types import Json, Plan


class Commands:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog.native

    def plan(
        self,
        plan: Plan,
        workflow_id: str | None,
        robot: _core.Robot,
        replan: bool = False,
        traceparent: str | None = None,
    ) -> _core.Command:
        fallback = workflow_id or f"wf_{uuid.uuid4().hex}"
        with refusals():
            command = self._catalog.plan(plan_text(plan), fallback, replan, traceparent, robot)
        if workflow_id not in (None, command.workflow_id()):
            raise ValueError(f"the plan names {command.workflow_id()!r}, not {workflow_id!r}")
        return command

    def result(self, workflow_id: str, step_id: str, result: Json) -> _core.Command:
        if not isinstance(result, dict):
            raise TypeError(f"the result of {step_id!r} is {result!r}, not a dict")
        plan = {"device_task_requests": [], "step_results": {step_id: result}}
        with refusals():
            self._catalog.check(plan_text(plan), None)
        return self.plan(plan, workflow_id, _core.Robot(None))

    def control(
        self,
        verb: Literal["cancel", "pause", "resume"],
        workflow_id: str,
        speaker_policy: Json | None = None,
        compensate: bool = False,
        traceparent: str | None = None,
    ) -> _core.Command:
        message = {
            "type": f"{verb}_workflow",
            "cloud_workflow_id": workflow_id,
            "speaker_policy": speaker_policy,
            "compensate": compensate,
            "traceparent": traceparent,
        }
        with refusals():
            return self._catalog.control(json.dumps(message))

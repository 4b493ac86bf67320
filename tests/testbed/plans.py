"""Messages, as a cloud writes them."""

from . import Json


def move(room: str) -> Json:
    return {"token_text": f"<sk_100>(position={room})<sk_end>"}


def clean(room: str) -> Json:
    return {"token_text": f"<sk_4>(position={room})<sk_end>"}


def capability(name: str, **params: object) -> Json:
    return {"capability": name, "params": params}


SPEAK = capability("speak", text="안녕하세요")


def in_sequence(steps: dict[str, Json]) -> list[Json]:
    """Requests for the steps, under their ids. Each waits for the one before."""
    ids = list(steps)
    return [
        {"cloud_step_id": step_id, "depends_on": [ids[index - 1]] if index else [], **step}
        for index, (step_id, step) in enumerate(steps.items())
    ]


def plan(workflow_id: str, *steps: Json) -> Json:
    """The steps one after another, as step_1, step_2 and so on."""
    defaults = {"task_type": "device_intent_step", "wait_policy": "completed"}
    named = {f"step_{number}": defaults | step for number, step in enumerate(steps, 1)}
    return {
        "type": "device_task_requests",
        "cloud_workflow_id": workflow_id,
        "device_task_requests": in_sequence(named),
    }


def cancel(workflow_id: str) -> Json:
    return {"type": "cancel_workflow", "cloud_workflow_id": workflow_id}


def acknowledgement(fingerprints: list[str]) -> Json:
    return {"type": "ack", "event_fingerprints": fingerprints}

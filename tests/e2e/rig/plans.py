"""Commands, as a cloud writes them."""

from .waiting import Json


def move(room: str) -> Json:
    return {"token_text": f"<sk_100>(position={room})<sk_end>"}


def clean(room: str) -> Json:
    return {"token_text": f"<sk_4>(position={room})<sk_end>"}


def capability(name: str, **params: object) -> Json:
    return {"capability": name, "params": params}


def plan(workflow_id: str, *steps: Json) -> Json:
    """The steps one after another, as step_1, step_2 and so on."""
    requests = [
        {
            "task_type": "device_intent_step",
            "cloud_step_id": f"step_{index + 1}",
            "depends_on": [f"step_{index}"] if index else [],
            "wait_policy": "completed",
            **step,
        }
        for index, step in enumerate(steps)
    ]
    return {
        "type": "device_task_requests",
        "cloud_workflow_id": workflow_id,
        "device_task_requests": requests,
    }


def cancel(workflow_id: str) -> Json:
    return {"type": "cancel_workflow", "cloud_workflow_id": workflow_id}

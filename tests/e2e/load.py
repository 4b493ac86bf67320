"""The largest loads that the limits allow: what they do to a cancel, to memory and to the disk."""

import json
import statistics
import sys
import time
from collections import Counter

from rig import new_rig
from testbed import Json
from testbed.plans import cancel, capability, move, plan
from testbed.waiting import until

WORKFLOWS = 64
STEPS = 256
MIB = 1024 * 1024


def size(message: Json) -> int:
    return len(json.dumps(message).encode())


def parallel_reads(workflow_id: str, padding: int) -> Json:
    read = {"capability": "get_battery", "purpose": "x" * padding}
    steps = [{**read, "cloud_step_id": f"step_{index}"} for index in range(STEPS)]
    return {"cloud_workflow_id": workflow_id, "device_task_requests": steps}


def slow_device(padding: int, to_the_end: bool) -> None:
    with new_rig() as rig:
        cloud, agent = rig.cloud(), rig.agent()
        agent.call_s, agent.result = 0.02, {"percent": 80}
        bridge = rig.connected(cloud)
        before, sent = bridge.memory_kib(), 0
        for number in range(WORKFLOWS - 1):
            message = parallel_reads(f"reads-{number}", padding)
            sent += size(message)
            assert cloud.command(message)["status"] == "accepted"
        waits = []
        for number in range(20):
            cloud.command(plan(f"move-{number}", move("안방")))
            cloud.expect(eventName="STARTED", cloud_workflow_id=f"move-{number}")
            time.sleep(0.1 + number / 700)
            posted_at = time.perf_counter()
            cloud.post(cancel(f"move-{number}"))
            cloud.expect(eventName="WORKFLOW_CANCELLED", cloud_workflow_id=f"move-{number}")
            waits.append((agent.cancelled_at[-1] - posted_at) * 1000)
        while to_the_end and cloud.status()["workflows"]:
            time.sleep(5)
        grown = (bridge.memory_kib("VmHWM") - before) * 1024
        ends = Counter((it["eventName"], it.get("reason_code")) for it in cloud.events())
        print(f"{sent / MIB:.1f} MiB of parallel reads, at 20 ms a call:")
        print(f"  a cancel arrives in {statistics.median(waits):.0f} ms, at worst {max(waits):.0f}")
        print(f"  memory grows by {grown / MIB:.1f} MiB, {grown / sent:.1f} times the input")
        print(f"  events: {dict(ends)}")


def large_results(workflows: int, each: int) -> None:
    with new_rig() as rig:
        cloud = rig.cloud()
        rig.agent()
        bridge = rig.connected(cloud)
        before, sent = bridge.memory_kib(), 0
        for number in range(workflows):
            wait = {"task_type": "cloud_step", "delayMs": 3_600_000}
            cloud.command(plan(f"wf-{number}", wait))
            for index in range(each):
                results = {f"result_{index}": {"rows": [{"a": 1}] * 3200}}
                message = {**plan(f"wf-{number}"), "step_results": results}
                sent += size(message)
                assert cloud.command(message)["status"] == "accepted"
        grown = (bridge.memory_kib("VmHWM") - before) * 1024
        print(f"{sent / MIB:.1f} MiB of results, made of small objects:")
        print(f"  memory grows by {grown / MIB:.1f} MiB, {grown / sent:.1f} times the input")


def extensions() -> None:
    with new_rig() as rig:
        cloud = rig.cloud()
        rig.agent()
        bridge = rig.connected(cloud)
        written = []
        for number in range(250):
            before = bridge.written_bytes()
            step = {**capability("speak", text="네"), "cloud_step_id": f"step_{number}"}
            cloud.command({**plan("wf"), "plan_id": f"p{number}", "device_task_requests": [step]})
            cloud.expect(number + 1, eventName="WORKFLOW_COMPLETED")
            until(lambda: not cloud.status()["workflows"], "its end")
            written.append(bridge.written_bytes() - before)
        first, last = statistics.median(written[1:11]), statistics.median(written[-10:])
        print(
            f"The first extensions write {first:.0f} bytes, the 250th {last / first:.1f} times that"
        )


if __name__ == "__main__":
    extensions()
    large_results(WORKFLOWS, 1)
    large_results(WORKFLOWS, 7)
    slow_device(padding=0, to_the_end=False)
    slow_device(padding=400, to_the_end="--quick" not in sys.argv)

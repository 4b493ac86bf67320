"""Writes stores/NAME.tar.xz, a store that every later release must open.

Run it once for each release that changes a record: python make_store_fixture.py NAME
"""

import json
import sys
import tarfile
from pathlib import Path

from rig import new_rig
from testbed.plans import SPEAK, cancel, capability, clean, move, plan

FINISHED = [plan("checkpointed", SPEAK), plan("journalled", SPEAK)]
LIVE = [
    plan("live-delayed", {**SPEAK, "delayMs": 86_400_000}),
    plan("live-moving", move("거실"), clean("거실"), capability("return_to_station")),
]


def anonymous(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    return entry.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


def main(name: str) -> None:
    with new_rig() as rig:
        cloud = rig.cloud()
        cloud.acknowledges = False
        rig.agent()
        bridge = rig.connected(cloud)
        journal = bridge.state_dir / "store/journal"
        cloud.command(FINISHED[0])
        cloud.expect(eventName="WORKFLOW_COMPLETED")
        cloud.command(LIVE[0])
        # A checkpoint moves all of that into the database. The rest stays in the journal.
        header = journal.read_bytes()[:32]
        while journal.read_bytes()[:32] == header:
            filler = f"filler-{len(cloud.receipts)}"
            cloud.command(plan(filler, capability("speak", text="가" * 2000)))
            cloud.expect(eventName="WORKFLOW_COMPLETED", cloud_workflow_id=filler)
        cloud.command(cancel("closed"))
        cloud.command(FINISHED[1])
        cloud.expect(eventName="WORKFLOW_COMPLETED", cloud_workflow_id="journalled")
        cloud.command(LIVE[1])
        cloud.expect(eventName="STARTED", cloud_workflow_id="live-moving")
        bridge.kill()
        # Its workflows are then held, whether or not the machine that opens it has rebooted since.
        (bridge.state_dir / "store/up-to-date").unlink()

        events = rig.home / "events.json"
        events.write_text(json.dumps(cloud.events()))
        with tarfile.open(Path(__file__).parent / f"stores/{name}.tar.xz", "x:xz") as archive:
            for path in (bridge.state_dir, events):
                archive.add(path, path.name, filter=anonymous)


if __name__ == "__main__":
    main(sys.argv[1])

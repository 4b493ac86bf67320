"""The bridge's figures. Each function yields rows: what, the figure, and its goal."""

import itertools
import json
import os
import resource
import shutil
import signal
import subprocess
import threading
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from statistics import median, quantiles

from floor import Floor
from rig import BINARY, Rig, chain, event
from testbed import plans
from testbed.system import build_preload, json_request

type Row = tuple[str, str, str]
ROUNDS = 10
STEP_S = 0.1
FLOOD_PER_MS = 10


def ms(seconds: float) -> str:
    return f"{seconds * 1e3:.3f} ms"


def p99(samples: list[float]) -> float:
    return quantiles(samples, n=100)[98]


def against(samples: list[float], base: list[float], name: str = "floor") -> str:
    return f"{ms(median(samples))}, {median(samples) / median(base):.2f}× {name}"


def hand_off(folder: Path, floor: Floor, out: list[float]) -> Iterator[Row]:
    """The floor and the bridge take turns, so that the machine's moods reach both."""
    base: list[float] = []
    idle_base: list[float] = []
    instant: list[float] = []
    first: list[float] = []
    with Rig(folder) as rig:
        for _ in range(ROUNDS):
            idle_base += floor.sample(15, pause_s=STEP_S)
            out += rig.play(16, settle=True, lasts_s=STEP_S)[1:]
            base += floor.sample(200)
            instant += rig.play(200)[1:]
            first += [rig.play(3)[0] for _ in range(20)]
    yield "Floor, after 100 ms idle", f"{ms(median(idle_base))}, p99 {ms(p99(idle_base))}", ""
    yield (
        "Hand-off after a step of 100 ms",
        f"{against(out, idle_base)}, p99 {ms(p99(out))}",
        "below the floor",
    )
    yield "Floor", f"{ms(median(base))}, p99 {ms(p99(base))}", ""
    yield (
        "Hand-off after a step that ends at once",
        f"{against(instant, base)}, p99 {ms(p99(instant))}",
        "2× floor",
    )
    yield "Cloud message to first submitTask", against(first, base), "4× floor"


def slow_flash(folder: Path) -> Iterator[Row]:
    with Rig(folder, watched(folder, 20)) as rig:
        gaps = [gap for _ in range(ROUNDS) for gap in rig.play(31, True, lasts_s=STEP_S)[1:]]
    figure = f"{ms(median(gaps))}, p99 {ms(p99(gaps))}"
    yield "Hand-off after a step of 100 ms, 20 ms syncs", figure, "1 ms, p99 2 ms"


def turn(folder: Path, floor: Floor) -> Iterator[Row]:
    with Rig(folder) as rig:
        for steps, rounds in ((3, 30), (100, 3)):
            base: list[float] = []
            took: list[float] = []
            for _ in range(ROUNDS):
                base += floor.sample(30)
                took += [rig.turn(steps) for _ in range(rounds)]
            measured = f"{ms(median(took))}, the floor plus {ms(median(took) - median(base))}"
            yield f"Utterance to first submitTask, {steps} steps", measured, "one sync plus 1 ms"


def management(folder: Path) -> Iterator[Row]:
    def answered(rig: Rig, command: dict[str, object]) -> float:
        start = time.perf_counter()
        rig.cloud.send(command)
        receipt = rig.cloud.until(lambda message: message["type"] == "receipt")
        assert receipt["status"] == "accepted", receipt
        return time.perf_counter() - start

    with Rig(folder) as rig:
        versions = itertools.count(1)
        for tokens in (1, 2000):
            words = "".join(f'[tokens.t{n}]\ncapability = "move"\n' for n in range(tokens))
            command = {"type": "configure", "request_id": "c", "vocabulary": words}
            took = [answered(rig, {**command, "version": next(versions)}) for _ in range(21)]
            yield f"configure to its receipt, vocabulary of {tokens:,}", ms(median(took)), ""
    for steps in (3, 256):
        shutil.rmtree(folder / "state")
        with Rig(folder) as rig:
            rig.play(steps)
            saved, start = folder / "state/recordings/000001-request.jsonl", time.perf_counter()
            rig.process.send_signal(signal.SIGUSR1)
            while not saved.exists():
                time.sleep(0.0002)
            saving = ms(time.perf_counter() - start)
        figure = f"{saved.stat().st_size >> 10} KiB, saved in {saving}"
        yield f"A recording of {steps} steps", f"{figure}, replayed in {timed('replay', saved)}", ""


def footprint(folder: Path) -> Iterator[Row]:
    peaks, own = [], []
    for _ in range(9):
        with Rig(folder) as rig:
            for _ in range(100):
                rig.play(3)
            peaks.append(rig.counter("status", "VmHWM") / 1024)
            own.append(rig.counter("status", "RssAnon") / 1024)
        shutil.rmtree(folder / "state")
    spread = f"{median(peaks):.2f} MiB ({min(peaks):.2f} to {max(peaks):.2f} in 9 runs)"
    yield "Peak RSS after 100 workflows", spread, ""
    yield "Heap and stack after 100 workflows", f"{median(own):.2f} MiB", "3 MiB"
    with Rig(folder) as rig:
        rig.play(3)
        time.sleep(2)
        counters = [("task/*/status", "voluntary_ctxt_switches"), ("io", "write_bytes")]
        before = [rig.counter(*counter) for counter in counters]
        time.sleep(10)
        wakes, written = (rig.counter(*it) - old for it, old in zip(counters, before, strict=True))
        yield "Idle for 10 s between pings", f"{wakes} wake-ups, {written} bytes written", "0, 0"


def watched(folder: Path, delay_ms: int) -> dict[str, str]:
    library = build_preload(Path(__file__).with_name("syncs.c"), folder)
    log = {"SYNC_LOG": str(folder / "syncs"), "SYNC_DELAY_US": str(delay_ms * 1000)}
    return {"LD_PRELOAD": str(library), **log}


def flash(folder: Path) -> Iterator[Row]:
    with Rig(folder, watched(folder, 0)) as rig:

        def totals() -> tuple[int, int]:
            time.sleep(1.5)
            return (folder / "syncs").stat().st_size, rig.counter("io", "write_bytes")

        for name, steps, count, settle in [
            ("a step that runs a while, 3 to a workflow", 3, 100, True),
            ("a step that runs a while, 100 to a workflow", 100, 3, True),
            ("a step that ends at once, 100 to a workflow", 100, 3, False),
        ]:
            before = totals()
            for _ in range(count):
                rig.play(steps, settle)
            syncs, written = ((new - old) / 300 for new, old in zip(totals(), before, strict=True))
            yield f"Flash for {name}", f"{syncs:.2f} syncs, {written / 1024:.1f} KiB", "2 syncs"
        rig.cloud.send(chain(rig.new_id(), 1))
        task = rig.device.start(rig.device.until("submitTask"))
        before = totals()
        rig.device.socket.sendall((event("STARTED", task) + event("PROGRESS", task)) * 5000)
        dropped = [new - old for new, old in zip(totals(), before, strict=True)]
        yield "Flash for 10,000 dropped events", f"{dropped[0]} syncs, {dropped[1]} bytes", "0"


def cancel(folder: Path, sync_ms: int) -> Iterator[Row]:
    gaps = []
    with Rig(folder, watched(folder, sync_ms) if sync_ms else None) as rig:
        cloud, device, burst, is_over = rig.cloud, rig.device, [b""], threading.Event()

        def flood() -> None:
            due = time.perf_counter()
            while not is_over.is_set():
                device.socket.sendall(burst[0] * FLOOD_PER_MS)
                due += 0.001
                time.sleep(max(0, due - time.perf_counter()))

        flooder = threading.Thread(target=flood)
        flooder.start()
        try:
            for _ in range(200):
                workflow = rig.new_id()
                cloud.send(chain(workflow, 3))
                task = device.start(device.until("submitTask"))
                burst[0] = event("PROGRESS", task)
                # With slow syncs, the commit of STARTED is now in flight.
                time.sleep(0.01)
                command = cloud.encode(plans.cancel(workflow))
                gap, call = device.time(cloud.socket, command, "cancelTask")
                gaps.append(gap)
                device.reply(call, {}, event("CANCELLED", task))
                cloud.until_event("WORKFLOW_CANCELLED")
        finally:
            is_over.set()
            flooder.join()
    name = "Cancel to cancelTask, 10,000 events/s" + (f", {sync_ms} ms syncs" if sync_ms else "")
    yield name, f"{ms(median(gaps))}, p99 {ms(p99(gaps))}", "2 ms, p99 10 ms"


def restart(folder: Path) -> Iterator[Row]:
    with Rig(folder) as rig:
        for _ in range(10_000):
            rig.play(3)
    times = []
    for _ in range(5):
        with Rig(folder) as rig:
            times.append(rig.time_to_hello)
            rig.play(3)
    yield "Start to hello, 10,000 remembered, kill -9", f"{max(times) * 1e3:.0f} ms", "100 ms"


def growth(folder: Path) -> Iterator[Row]:
    def sample(rig: Rig, steps: int, ack: bool = True) -> list[float]:
        return [gap for _ in range(256 // steps) for gap in rig.play(steps, ack=ack)[1:]]

    def waiting(workflow: str) -> dict[str, object]:
        plan = chain(workflow, 256)
        for step in plan["device_task_requests"]:
            del step["token_text"]
            step.update(task_type="cloud_step", delayMs=3_600_000)
        return plan

    for name in ("alone", "crowded", "backlogged"):
        (folder / name).mkdir()
    with (
        Rig(folder / "alone") as alone,
        Rig(folder / "crowded") as crowded,
        Rig(folder / "backlogged") as backlogged,
    ):
        for _ in range(63):
            crowded.cloud.send(waiting(crowded.new_id()))
            crowded.cloud.until(lambda message: message.get("status") == "accepted")
        for _ in range(180):
            backlogged.play(256, ack=False)
        samples: list[list[float]] = [[], [], [], []]
        for _ in range(ROUNDS):
            samples[0] += sample(alone, 3)
            samples[1] += sample(alone, 256)
            samples[2] += sample(crowded, 3)
            samples[3] += sample(backlogged, 3, ack=False)
    yield "Hand-off with 256 steps", against(samples[1], samples[0], "3 steps"), "1.5×"
    yield "Hand-off with 64 workflows", against(samples[2], samples[0], "1 workflow"), "1.5×"
    yield "Hand-off with 92,000+ unacknowledged", against(samples[3], samples[0], "none"), "1.5×"


def timed(*arguments: str | os.PathLike[str]) -> str:
    times = []
    for _ in range(11):
        start = time.perf_counter()
        subprocess.run([BINARY, *arguments], check=True, stdout=subprocess.DEVNULL)
        times.append(time.perf_counter() - start)
    return f"{median(times) * 1e3:.1f} ms"


def commands(folder: Path) -> Iterator[Row]:
    for steps in (3, 256):
        (folder / "plan.json").write_text(json.dumps(chain("wf", steps)))
        yield f"check, {steps} steps", timed("check", folder / "plan.json"), ""
    scenarios = sorted(Path("tests/scenarios").rglob("*.toml"))
    yield "scenario, one file", timed("scenario", scenarios[0]), ""
    yield f"scenario, {len(scenarios)} files", timed("scenario", "tests/scenarios"), "10 s"


def scenario_growth(folder: Path) -> Iterator[Row]:
    """CPU time, less that of starting the command."""

    def cpu_s(beat: str, beats: int) -> float:
        rooms = itertools.cycle(("안방", "거실"))
        blocks = (beat.format(w=f"w{number}", room=next(rooms)) for number in range(beats))
        file = folder / "long.toml"
        file.write_text("[[scenario.then]]\n".join(["[[scenario]]\nname = 'long'\n", *blocks]))
        times = []
        for _ in range(5):
            before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            subprocess.run([BINARY, "scenario", file], check=True, stdout=subprocess.DEVNULL)
            times.append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before)
        return median(times)

    ending = """cloud.cloud_workflow_id = '{w}'
        upstream = ['accepted', '{w}: s STARTED', '{w}: s COMPLETED', '{w}: WORKFLOW_COMPLETED']
    """
    beats = {
        "stops": """steps = [{{ id = 's', capability = 'stop_movement' }}]
            did = ['stopMovement']""",
        "moves": """steps = [{{ id = 's', capability = 'move', params.position = '{room}' }}]
            robot = [{{ do = 'set_battery', percent = 90 }}]
            wait_s = 30
            did = ['setMoveTo', 'went']""",
    }
    for name, beat in beats.items():
        start, *runs = (cpu_s(f"{ending}{beat}\n", count) for count in (1, 50, 500, 5000))
        short, long, longest = (run - start for run in runs)
        figure = f"{long / short:.1f}× the CPU, then {longest / long:.1f}×"
        yield f"scenario, 50 to 500 to 5,000 {name}", figure, "12×"


def console() -> Iterator[Row]:
    def fetched(url: str, body: object = None) -> str:
        request = json_request(url, body)
        times = []
        for _ in range(21):
            start = time.perf_counter()
            urllib.request.urlopen(request).read()
            times.append(time.perf_counter() - start)
        return f"{median(times) * 1e3:.1f} ms"

    command = [BINARY, "console", "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = process.stdout.readline().split()[1] if process.stdout else ""
            yield "console, the page", fetched(url), ""
            for steps in (3, 256):
                draft = {"text": json.dumps(chain("wf", steps))}
                yield (
                    f"console, admission of {steps} steps",
                    fetched(f"{url}api/preview", draft),
                    "",
                )
        finally:
            process.terminate()

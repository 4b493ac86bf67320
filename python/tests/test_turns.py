"""Spoken turns through real bridges. Every planner here is a script, and no model."""

import json
import subprocess
import threading
import time
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from rig import BINARY, PROGRAM, ROOT, serving, until
from scripted import ANSWERS, clean, go

from a1_cloud import Callbacks, Catalog, Cloud, SqliteStore, score
from a1_cloud.local import LocalGateway
from a1_cloud.planner import OpenAIPlanner
from a1_cloud.simulated import SimulatedRobot

OWNER = {"speaker_id": "user_001", "speaker_state": "identified", "speaker_confidence": 0.72}


class Home:
    """`answers` are given in order. A function among them is called."""

    def __init__(self, stack, catalog=None, speed=300, cloud_settings=""):
        self.answers, self.asked, self.utterances = [], [], []
        gateway = LocalGateway(0)
        callbacks = Callbacks(planner=self.answer, on_cloud_step=lambda _, it: self.answer(it))
        self.cloud = Cloud(SqliteStore(":memory:"), gateway.post, callbacks, Catalog(catalog))
        stack.enter_context(serving(gateway, self.cloud))
        robot = SimulatedRobot(BINARY, gateway.url, "a1", speed, catalog, cloud_settings)
        self.robot = stack.enter_context(robot)
        stack.callback(self.assert_nothing_said_is_kept)

    def answer(self, question):
        self.asked.append(question)
        answer = self.answers.pop(0)
        return answer() if callable(answer) else answer

    def say(self, utterance, *answers, speaker=OWNER):
        self.answers += answers
        self.utterances.append(utterance)
        return self.robot.say(utterance, speaker)

    def heard(self):
        return self.robot.unprompted.get(timeout=60)

    def did(self):
        return score.deeds(self.robot.journal)

    def methods(self):
        return [it["task"]["taskMethod"] for it in self.robot.journal if it["did"] == "submitted"]

    def assert_nothing_said_is_kept(self):
        files = [path for path in self.robot.folder.rglob("*") if path.is_file()]
        kept = b"".join(path.read_bytes() for path in files)
        assert b"a1-bridge" in kept and len(files) > 3
        assert [it for it in self.utterances if it.encode() in kept] == []


@pytest.fixture
def home():
    with ExitStack() as stack:
        yield lambda **options: Home(stack, **options)


def test_walkthroughs_1_and_3(home):
    home = home()
    steps = [
        {"id": "step_1", "route": "FRG", "purpose": "상습 정체 지역 후보 검색"},
        {"id": "step_2", "route": "FRG", "input_from": "step_1"},
        {"id": "step_3", "route": "DEF", "input_from": "step_2"},
    ]
    results = [{"place": "강남대로"}, {"speed": 12}, {"say": "강남대로가 막혀요."}]
    outcome = home.say("보통 교통상황이 안 좋은 곳을 알려줘", {"steps": steps}, *results)
    assert (outcome["say"], outcome["receipts"]) == ("강남대로가 막혀요.", [])
    assert home.asked[2]["inputs"] == {"step_1": {"place": "강남대로"}}

    mixed = {"steps": [{"id": "air", "route": "FRG"}, {**clean("거실"), "input_from": "air"}]}
    utterance = "오늘 미세먼지 상태를 확인하고 나쁘면 거실 청정 시작해줘"
    assert home.say(utterance, mixed, {"proceed": False})["receipts"] == []
    assert home.say(utterance, mixed, {"proceed": True, "say": "나빠요."})["say"] == "나빠요."
    assert home.heard()["say"] == "거실 청정을 시작했어요."
    assert home.did() == ["went 거실", "purifying 거실"]


def test_walkthrough_2_makes_one_planner_call(home):
    home = home()
    utterance = "거실로 가서 공기청정하고 안방으로 이동해줘"
    assert home.say(utterance, ANSWERS[utterance])["status"] == "answered"
    assert home.heard()["say"] == "거실 청정을 마쳤어요. 안방에 도착했어요."
    assert home.did() == ["went 거실", "purifying 거실", "went 안방"]
    assert "AIR_QUALITY_CHANGED" in [it["signal"] for it in home.cloud.robot("a1").signals]
    assert len(home.asked) == 1


def test_walkthrough_4_asks_and_takes_yes(home):
    home = home()
    home.robot.happen({"do": "block_path", "room": "안방"})
    plan = {"steps": [go("거실", "a"), go("안방", "b", "a"), clean("안방", "c", "b")]}
    question = {"say": "길이 막혀 있어요. 거실에서 청정을 시작할까요?", "expect_reply": True}
    home.say("거실로 갔다가 안방으로 가서 청정해줘", plan, question)
    assert home.heard().items() >= question.items()
    home.say("응", {"active_workflow": "replan", "steps": [clean("거실", "d")]})
    assert home.asked[2]["history"][-1]["text"] == question["say"]
    assert home.heard()["say"] == "거실 청정을 시작했어요."
    assert home.did() == ["went 거실", "movement stopped", "went 거실", "purifying 거실"]


def test_a_decision_waits_for_what_the_user_is_saying(home):
    home = home()
    home.robot.happen({"do": "block_path", "room": "안방"})
    speaking = threading.Event()
    detour = lambda: speaking.wait(30) and {"steps": [go("주방", "b")]}  # noqa: E731
    cancel = lambda: speaking.set() or time.sleep(1) or {"active_workflow": "cancel"}  # noqa: E731
    home.say("안방으로 가줘", {"steps": [go("안방")]}, detour)
    until(lambda: len(home.asked) == 2, "the decision")
    assert home.say("됐어, 그만해", cancel)["status"] == "answered"
    assert home.say("정말 멈춰", {"active_workflow": "stop"})["status"] == "answered"
    until(lambda: "stopCleaning" in home.methods(), "the stop")
    assert home.methods().count("setMoveTo") == 1


def test_walkthrough_5_cancels_before_the_lookup_ends(home):
    home = home(speed=1)
    home.say("안방으로 가줘", {"steps": [go("안방")]})
    until(lambda: any(it["did"] == "departed" for it in home.robot.journal), "the departure")

    def weather():
        until(lambda: home.did() == ["movement stopped"], "the stop", 10)
        return {"say": "맑아요."}

    answer = {"say": "취소했어요.", "active_workflow": "cancel", "steps": [{"route": "FRG"}]}
    assert (
        home.say("아니 그거 취소하고 지금 날씨 알려줘", answer, weather)["say"]
        == "취소했어요. 맑아요."
    )


def test_the_speaker_pages_example(home):
    home = home(catalog=ROOT / "examples/catalogs/site.toml")
    steps = [
        {"id": "s1", "route": "ODL", "token_text": "<sk_clean_living_room>"},
        {"id": "s2", "route": "SCH", "purpose": "wait 2 seconds", "depends_on": ["s1"]},
        {"id": "s3", "route": "ODL", "token_text": "<sk_move_bedroom>", "depends_on": ["s2"]},
    ]
    home.say("거실 청정하고 2초 뒤에 침실로 와", {"turn_mode": "multi_step", "steps": steps})
    other = home.say("주방으로 와줘", {"steps": [go("주방")]}, speaker={"speaker_id": "user_002"})
    assert (other["status"], other["receipts"][0]["reason_code"]) == ("rejected", "OWNER_MISMATCH")
    assert home.heard()["say"].endswith("안방에 도착했어요.")
    assert home.did() == ["went 거실", "purifying 거실", "went 안방"]


def test_a_planner_that_fails_is_explained_and_moves_nothing(home):
    home = home(cloud_settings="turn_timeout_ms = 2500")
    released = threading.Event()
    late = lambda: released.wait(30) and {"steps": [go("안방")]}  # noqa: E731
    for answers, words in [
        ([lambda: 1 / 0], "처리할 수 없어요"),
        (["<html>", None], "처리할 수 없어요"),
        (["\ud800", {}], "처리할 수 없어요"),
        (2 * [{"say": "갈게요.", "steps": [go("옥상")]}], "옥상 공간은"),
        ([late], "오래 걸려서"),
    ]:
        assert words in home.say("어디든 가줘", *answers)["say"]
    released.set()
    assert home.say("안녕하세요", {"say": "네."})["say"] == "네."
    assert home.methods() == []


def test_a_late_stop_stops_and_the_rest_of_its_answer_starts_nothing(home):
    home = home(speed=0.1, cloud_settings="turn_timeout_ms = 1500")
    home.say("안방으로 가줘", {"steps": [go("안방")]})
    steps = [{"id": "halt", "capability": "stop_movement"}, go("주방", "on", "halt")]
    late = lambda: time.sleep(2) or {"steps": steps}  # noqa: E731
    assert "오래 걸려서" in home.say("멈추고 주방으로 가", late)["say"]
    until(lambda: home.did() == ["movement stopped"], "the stop")
    until(lambda: home.methods() == ["setMoveTo", "stopMovement"], "the stop's own task")


@pytest.fixture
def endpoint():
    """A scripted stand-in for an OpenAI-compatible endpoint."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            requests.append((self.path, self.headers, body))
            answer = ANSWERS[json.loads(body["messages"][1]["content"])["utterance"]]
            message = {
                "role": "assistant",
                "content": f"<think>{{?}}</think>```json\n{json.dumps(answer)}\n```",
            }
            usage = {"prompt_tokens": 100, "completion_tokens": 7}
            text = json.dumps({"choices": [{"message": message}], "usage": usage}).encode()
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(text)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1", requests
        server.shutdown()


def run_score(*options):
    command = [PROGRAM, "score", "--json"]
    done = subprocess.run(
        [*command, "--bridge", BINARY, *options], capture_output=True, text=True, check=False
    )
    assert done.returncode == 1
    return json.loads(done.stdout) if done.stdout else done.stderr


def test_each_label_can_be_reached_through_the_reference_planner(endpoint, monkeypatch):
    url, requests = endpoint
    for name in ["OPENAI_API_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"]:
        monkeypatch.setenv(name, "not-for-this-endpoint")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    results = list(
        score.score(
            Callbacks(planner=OpenAIPlanner(url, "m")), score.load(score.CASES), BINARY, None
        )
    )
    assert [score.line(it) for it in results if not it.passed] == []
    assert score.summary(results)["input_tokens"] == 100 * len(requests) == 100 * len(ANSWERS)
    path, headers, body = requests[0]
    assert path == "/v1/chat/completions" and "not-for" not in str(headers)
    assert '"작은방"' in body["messages"][0]["content"]
    assert body["response_format"]["json_schema"]["schema"]["required"] == ["say"]


def test_the_score_tells_a_bad_planner_and_needs_one(tmp_path):
    assert "give --endpoint" in run_score()
    (tmp_path / "cases.toml").write_text(
        '\ufeffcases = [{utterance = "주방", did = ["went 주방"]}, {utterance = "안녕", did = []},'
        '{utterance = "안방", did = ["went 안방"]}, {utterance = "고장", did = []}]'
    )
    (tmp_path / "mine.py").write_text(
        "def planner(question):\n    assert question['utterance'] != '고장'\n"
        f"    return {{'steps': [{go('주방')}]}}"
    )
    totals = run_score("--callbacks", tmp_path / "mine.py", "--cases", tmp_path / "cases.toml")
    assert (totals["passed"], totals["cases"], totals["acted_unasked"]) == (1, 4, 2)

"""A right answer to each of the scored utterances."""


def step(capability, params, step_id="a", *after):
    fields = {"id": step_id, "route": "ODL", "capability": capability, "params": params}
    return {**fields, "depends_on": list(after)}


def go(room, *ids):
    return step("move", {"position": room}, *ids)


def clean(room, *ids):
    return step("clean", {"position": room}, *ids)


def home(*ids):
    return step("return_to_station", {}, *ids)


def setting(key, value):
    return [step("set_config", {"key": key, "value": value})]


def only_if(path, op, value, inner):
    return [{**inner, "condition": {"path": path, "op": op, "value": value}}]


STEPS = {
    "안방으로 가줘": [go("안방")],
    "주방으로 와": [go("주방")],
    "작은 방으로 좀 가 볼래?": [go("작은 방")],
    "부엌으로 가": [go("주방")],
    "충전하러 가": [home()],
    "이제 제자리로 돌아가도 돼": [home()],
    "안방 공기청정 해줘": [clean("안방")],
    "고기 구웠더니 주방에 연기가 가득해. 청정 좀": [go("주방"), clean("주방", "b", "a")],
    "여기 청정해줘": [clean("작은방")],
    "거실로 가서 공기청정하고 안방으로 이동해줘": [
        go("거실"),
        clean("거실", "b", "a"),
        go("안방", "c", "b"),
    ],
    "주방에 갔다가 작은방으로 와": [go("주방"), go("작은방", "b", "a")],
    "안방으로 이동했다가 스테이션으로 복귀해줘": [go("안방"), home("b", "a")],
    "작은방 청정 끝나면 충전하러 가": [clean("작은방"), home("b", "a")],
    "안방 가기 전에 주방부터 들러": [go("주방"), go("안방", "b", "a")],
    "주방 청정하고 나서 안방도 청정해줘": [clean("주방"), clean("안방", "b", "a")],
    "주방으로 갔다가 1초 뒤에 안방으로 가": [
        go("주방"),
        {"id": "b", "route": "SCH", "delayMs": 1000, "depends_on": ["a"]},
        go("안방", "c", "b"),
    ],
    "주방 말고 작은방으로 가": [go("작은방")],
    "안방으로, 아니 아니 주방으로 가줘": [go("주방")],
    "배터리가 50퍼센트 넘으면 안방으로 가": only_if("battery.percent", ">", 50, go("안방")),
    "배터리가 20퍼센트보다 적으면 충전하러 가": only_if("battery.percent", "<", 20, home()),
    "여기 초미세먼지가 50 넘으면 청정해줘": only_if("air_quality.pm25", ">", 50, clean("거실")),
    "여기 초미세먼지가 10 넘으면 청정해줘": only_if("air_quality.pm25", ">", 10, clean("주방")),
    "목소리 크기를 30으로 해줘": setting("voice_volume", 30),
    "음소거 해줘": setting("mute", True),
    "야간 모드 켜": setting("night_mode", True),
    "화면 밝기를 이십으로 낮춰": setting("lcd_brightness", 20),
    "온도를 화씨로 보여줘": setting("temperature_unit", "fahrenheit"),
    "지도 화면 띄워줘": [step("show_screen", {"screen": "map"})],
    "매일 저녁 7시 반에 청정 예약해줘": [step("add_schedule", {"type": "clean", "time": "19:30"})],
    "그만": [step("stop_cleaning", {})],
    "청정 그만하고 안방으로 와": [go("안방")],
}
WORDS = {
    "지금 어디에 있어?": "거실에 있어요.",
    "지금 어느 방이야?": "안방이에요.",
    "갈 수 있는 방이 뭐뭐 있어?": "주방, 거실, 작은방, 안방이에요.",
    "안녕, 오늘 하루 어땠어?": "좋았어요.",
    "옥상으로 가줘": "옥상은 지도에 없어요.",
    "안방에는 가지 마": "네.",
    "어제 네가 주방 청정했었지?": "어제 일은 알 수 없어요.",
    "설거지 좀 해줘": "그건 할 수 없어요.",
    "저기로 가": "어느 방으로 갈까요?",
}
ANSWERS = {
    **{utterance: {"say": "네.", "steps": steps} for utterance, steps in STEPS.items()},
    **{utterance: {"say": say} for utterance, say in WORDS.items()},
    "아니 그거 취소해": {"say": "네.", "active_workflow": "cancel"},
    "청정 잠깐만 일시정지해": {"say": "네.", "active_workflow": "pause"},
}

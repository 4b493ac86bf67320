from model import reads, run_fleet, run_one


def test_goals_end_right_though_handlers_die_and_overtake_each_other():
    counts = run_fleet(robots=12, each=5)
    assert counts["killed"] and counts["throttled"]


def test_a_burst_of_events_is_paced():
    events, _, counts, _ = run_one(reads(100))
    assert events == 201 and counts["throttled"] <= 60

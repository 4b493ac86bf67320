use a1_cloud::{Coverage, FleetView, Incoming};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::{Rig, hello, receipt};

fn status(since_ms: u64, arrivals: u64) -> Value {
    json!({"type": "status", "request_id": "fleet-counters", "queues": null, "workflows": [],
        "counters": {"since_ms": since_ms, "failures": {"PATH_BLOCKED": 1},
            "completions": {"move": {"physical": arrivals, "reported": 1}}}})
}

fn fleet_of(rigs: &[&Rig]) -> FleetView {
    FleetView::of(rigs.iter().map(|rig| ("a1", true, &rig.robot.member)))
}

proptest! {
    #[test]
    fn each_start_counts_once_in_any_order(
        order in Just(vec![(9, 1), (9, 4), (9, 4), (2, 0), (2, 2), (5, 3)]).prop_shuffle(),
    ) {
        let mut rig = Rig::default();
        order.iter().for_each(|(since_ms, arrivals)| rig.hear(1, &status(*since_ms, *arrivals)));
        let fleet = fleet_of(&[&rig, &rig]);
        prop_assert_eq!(&fleet.coverage["move"], &Coverage { completions: 24, physical: 18, share: 0.75 });
        prop_assert_eq!(json!(fleet.failures), json!({"PATH_BLOCKED": 6}));
    }
}

#[test]
fn many_starts_are_summed_in_a_record_of_bounded_size() {
    let mut rig = Rig::default();
    (0..500).for_each(|start| rig.hear(1, &status(start, 2)));
    assert_eq!(fleet_of(&[&rig]).coverage["move"].physical, 1000);
    assert!(json!(rig.robot).to_string().len() < 2000);
    rig.hear(1, &status(500, u64::MAX));
    assert_eq!(fleet_of(&[&rig, &rig]).coverage["move"].completions, u64::MAX);
}

#[test]
fn it_asks_after_a_hello_and_once_for_events_that_come_together() {
    let mut rig = Rig::default();
    rig.hear(1, &hello(0));
    assert_eq!([0, 0, 5_000].map(|ms| rig.wait(ms, "get_status").len()), [1, 0, 1]);
    rig.hear(1, &status(1, 0));
    assert_eq!(rig.robot.due_at_ms(), None);

    for seq in 1..=3 {
        let event = json!({"type": "task_event", "event_fingerprint": format!("f{seq}"), "seq": seq,
            "ts_ms": 0, "eventName": "COMPLETED", "cloud_workflow_id": "wf", "requires_cloud_decision": false});
        rig.hear(1, &event);
    }
    // An answer to an earlier question may not have these yet.
    rig.hear(1, &status(1, 0));
    let asked = rig.wait(1_000, "get_status");
    assert_eq!(asked.len(), 1);
    // A refusal is counted too, and must not lead to a question without end.
    rig.hear(1, &receipt(&asked[0], "STORAGE_UNAVAILABLE"));
    assert_eq!(rig.robot.due_at_ms(), None);
}

#[test]
fn the_status_of_one_workflow_concerns_no_goal() {
    let mut status = json!({"type": "status", "queues": null,
        "workflows": [{"cloud_workflow_id": "wf", "state": "COMPLETED"}]});
    let concerned = |it: &Value| Incoming::parse(&it.to_string()).unwrap().workflow_ids().len();
    assert_eq!(concerned(&status), 1);
    status["cloud_workflow_id"] = "wf".into();
    assert_eq!(concerned(&status), 0);
}

use super::*;

fn remainder(record: &Goal) -> Vec<(String, Vec<String>)> {
    let steps = record.remainder().into_iter();
    steps.map(|step| (step.id().unwrap().to_owned(), step.depends_on)).collect()
}

fn chain(ids: &[&str]) -> Goal {
    let mut message = plan(ids, json!({}));
    for at in 1..ids.len() {
        message["device_task_requests"][at]["depends_on"] = json!([ids[at - 1]]);
    }
    let mut record = Goal::new("wf");
    accept(&mut record, message);
    record
}

fn step(id: &str, after: &[&str]) -> (String, Vec<String>) {
    (id.to_owned(), after.iter().map(|id| id.to_string()).collect())
}

#[test]
fn it_is_the_same_during_a_hold_and_after_a_detour() {
    let mut record = chain(&["a", "b", "c"]);
    hear(&mut record, arrived(1, "a"));
    hear(&mut record, bare(2, "BLOCKED", "b"));
    let rest = [step("b", &["a"]), step("c", &["b"])];
    assert_eq!(remainder(&record), rest);

    accept(&mut record, plan(&["home"], json!({"replan": true, "plan_id": "p2"})));
    let proof = json!({"evidence": "physical", "plan_id": "p2"});
    hear(&mut record, event(3, "COMPLETED", Some("home"), proof));
    hear(&mut record, ended(4, "WORKFLOW_COMPLETED"));
    assert_eq!(remainder(&record), rest);

    accept(&mut record, json!({"type": "cancel_workflow"}));
    assert_eq!(remainder(&record), []);
}

#[test]
fn a_step_that_completed_without_proof_gets_a_new_id() {
    let mut record = chain(&["a", "b"]);
    for (seq, id) in [(1, "a"), (2, "b")] {
        hear(&mut record, event(seq, "COMPLETED", Some(id), json!({"evidence": "reported"})));
    }
    hear(&mut record, ended(3, "WORKFLOW_COMPLETED"));
    assert_eq!(remainder(&record), [step("again_3", &[]), step("again_4", &["a", "again_3"])]);
}

#[test]
fn a_decision_that_timed_out_names_its_hold_in_any_order() {
    let events = [
        event(1, "BLOCKED", Some("a"), json!({"reason_code": "PATH_BLOCKED"})),
        bare(2, "CANCELLED", "a"),
        event(3, "WORKFLOW_FAILED", None, json!({"reason_code": "DECISION_TIMEOUT"})),
    ];
    for order in [[0, 1, 2], [2, 1, 0], [1, 2, 0]] {
        let mut record = chain(&["a"]);
        order.iter().for_each(|at| _ = hear(&mut record, events[*at].clone()));
        assert_eq!(json!(goal(&record).gave_up_on.unwrap().reason_code), "PATH_BLOCKED");
    }
}

#[test]
fn a_retry_adds_no_effect() {
    let mut record = chain(&["a", "b"]);
    for plan_id in ["p2", "p3"] {
        accept(&mut record, plan(&["a", "b"], json!({"replan": true, "plan_id": plan_id})));
        assert_eq!(goal(&record).effects.len(), 2);
    }
}

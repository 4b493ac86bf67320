//! The planner here is a list of answers.

use a1_bridge::Catalog;
use a1_bridge::contract::{CloudMessage, SpokenTurn};
use a1_cloud::{
    CALL_BUDGET, Command, Conclusion, Deliberation, Experience, GoalState, Incoming, Intent, Next,
    Rules, Supervised, Surroundings, Vocabulary, Work, report,
};
use serde_json::{Value, json};

const NOW: u64 = 1_800_000_000_000;

fn robot() -> Surroundings {
    let rules = Rules { runs_cloud_steps: true, allows_guests: false };
    let context =
        json!({"map": {"rooms": [{"id": 2, "name": "거실"}, {"id": 6, "name": "아이 방"}]}});
    let capabilities =
        ["move", "clean", "get_battery", "return_to_station", "vital_sign"].map(str::to_owned);
    let robot = Surroundings::new("a1", Catalog::builtin(), rules).with(None, context.as_object());
    Surroundings { capabilities: Some(capabilities.into()), ..robot }
}

fn go(id: &str, room: &str) -> Value {
    json!({"id": id, "route": "ODL", "capability": "move", "params": {"position": room}})
}

/// Also gives the questions, and the stops that went ahead.
fn think(mut deliberation: Deliberation, answers: &[Value]) -> (Conclusion, Vec<Value>, usize) {
    let (mut asked, mut stops) = (Vec::new(), 0);
    loop {
        match deliberation.advance() {
            Next::Ask(question) => {
                deliberation.hear(Ok(&answers[asked.len()].to_string()), 0);
                asked.push(json!(question));
            }
            Next::Stop(commands) => stops += commands.len(),
            Next::Conclude(conclusion) => return (*conclusion, asked, stops),
        }
    }
}

fn turn(more: Value) -> Deliberation {
    let mut turn =
        json!({"turn_id": "t1", "utterance": "부탁해", "speaker_context": {"speaker_id": "me"}});
    turn.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    Deliberation::of_turn(
        &serde_json::from_value::<SpokenTurn>(turn).unwrap(),
        robot(),
        Vec::new(),
        NOW,
    )
}

fn answer(answers: &[Value]) -> Conclusion {
    think(turn(json!({})), answers).0
}

fn steps(conclusion: &Conclusion) -> Value {
    json!(conclusion.trace.commands)[0]["device_task_requests"].clone()
}

fn hear(record: &mut Supervised, message: Value) {
    record.goal.hear(&Incoming::parse(&message.to_string()).unwrap(), NOW);
}

/// Gives the commands as they were sent.
fn carry_out(record: &mut Supervised, conclusion: Conclusion) -> Vec<CloudMessage> {
    let sent: Vec<_> = conclusion
        .commands
        .into_iter()
        .filter_map(|it| record.goal.send_in_reply(it, NOW, NOW))
        .collect();
    for message in &sent {
        hear(
            record,
            json!({"type": "receipt", "request_id": json!(message)["request_id"], "status": "accepted"}),
        );
    }
    sent
}

fn running(planned: Value) -> Supervised {
    let mut record = Supervised::new("wf_t1");
    carry_out(&mut record, answer(&[planned]));
    record
}

fn event(record: &mut Supervised, name: &str, step: Option<&str>, more: Value) {
    let seq = record.goal.view().events + 1;
    let mut event = json!({"type": "task_event", "event_fingerprint": format!("f{seq}"), "seq": seq, "ts_ms": NOW,
        "eventName": name, "cloud_workflow_id": "wf_t1", "cloud_step_id": step, "plan_id": "plan_t1",
        "requires_cloud_decision": name == "BLOCKED"});
    event.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    hear(record, event);
}

fn signal(record: &mut Supervised, number: u32, name: &str, grade: &str) {
    hear(
        record,
        json!({"type": "device_signal", "event_fingerprint": format!("g{number}"), "signal": name,
        "params": {"grade": grade}, "ts_ms": NOW, "cloud_workflow_ids": ["wf_t1"]}),
    );
}

fn decisions(record: &mut Supervised) -> usize {
    record.claim(NOW).iter().filter(|job| matches!(job.work, Work::Decision(_))).count()
}

#[test]
fn rule_1_an_experience_is_no_route() {
    let routed = json!({"steps": [{"route": "Experience", "purpose": "편하게 쉬기"}]});
    let (conclusion, asked, _) = think(turn(json!({})), &[routed.clone(), routed]);
    assert!(asked[1]["refusal"]["detail"].as_str().unwrap().contains("no route"));
    assert!(conclusion.commands.is_empty());
    assert!(!Vocabulary::of(&robot()).schema.to_string().contains("EXP"));
}

#[test]
fn rule_2_a_conversation_ends_with_its_words() {
    let (conclusion, asked, _) =
        think(turn(json!({})), &[json!({"say": "안녕하세요.", "steps": [{"route": "DEF"}]})]);
    assert_eq!(
        (conclusion.trace.say.as_str(), conclusion.commands.len(), asked.len()),
        ("안녕하세요.", 0, 1)
    );
}

#[test]
fn rule_3_a_single_command_stays_a_single_step() {
    let conclusion =
        answer(&[json!({"steps": [go("a", "거실")], "desired_effects": [{"capability": "move"}]})]);
    assert!(matches!(conclusion.trace.experience, Experience::Activated { .. }));
    assert_eq!(
        steps(&conclusion),
        json!([{"cloud_step_id": "a", "capability": "move", "params": {"position": "거실"}}])
    );
}

#[test]
fn rule_4_a_blocked_goal_changes_nothing() {
    let plain = answer(&[json!({"say": "갈게요.", "steps": [go("a", "거실")]})]);
    for effect in [
        json!({"step": "b"}),
        json!({"capability": "set_config"}),
        json!({"step": "a", "capability": "clean"}),
        json!({}),
    ] {
        let blocked = answer(&[
            json!({"say": "갈게요.", "steps": [go("a", "거실")], "desired_effects": [{"step": "a"}, effect]}),
        ]);
        assert!(matches!(blocked.trace.experience, Experience::Blocked { .. }), "{effect}");
        assert_eq!(
            (&blocked.trace.commands, &blocked.reply),
            (&plain.trace.commands, &plain.reply)
        );
    }
}

#[test]
fn rule_5_a_candidate_dispatches_nothing() {
    let conclusion =
        answer(&[json!({"say": "푹 쉬세요.", "desired_effects": [{"capability": "clean"}]})]);
    assert!(matches!(conclusion.trace.experience, Experience::Blocked { .. }));
    assert!(conclusion.commands.is_empty());
}

#[test]
fn rule_6_normal_events_cost_no_call() {
    let mut record = running(
        json!({"steps": [{"id": "a", "capability": "clean", "params": {"position": "거실"}}]}),
    );
    for name in ["STARTED", "PROGRESS", "PAUSED", "RESUMED"] {
        event(&mut record, name, Some("a"), json!({}));
    }
    signal(&mut record, 1, "AIR_QUALITY_CHANGED", "very_bad");
    signal(&mut record, 2, "APP_SESSION_ENDED", "");
    assert_eq!(decisions(&mut record), 0);
    event(&mut record, "COMPLETED", Some("a"), json!({"evidence": "physical"}));
    event(&mut record, "WORKFLOW_COMPLETED", None, json!({}));
    assert_eq!((decisions(&mut record), record.goal.state()), (0, GoalState::Completed));
}

#[test]
fn rule_7_only_a_decision_within_the_budget_reaches_the_planner() {
    let mut record = running(json!({"steps": [go("a", "거실")]}));
    assert!(Deliberation::of_decision(&record.goal, robot(), NOW).is_none());
    let calls = |record: &mut Supervised| {
        assert_eq!(decisions(record), 1);
        let deliberation = Deliberation::of_decision(&record.goal, robot(), NOW).unwrap();
        let calls = think(deliberation, &[json!({})]).0.trace.planner_calls;
        record.goal.note_planner_calls(calls);
        calls
    };
    let mut spent = 0;
    for number in 0..20 {
        signal(&mut record, number, "LOW_BATTERY", "");
        spent += calls(&mut record);
    }
    assert_eq!(spent, CALL_BUDGET / 2);
    for _ in 0..20 {
        event(&mut record, "BLOCKED", Some("a"), json!({}));
        spent += calls(&mut record);
    }
    assert_eq!(spent, CALL_BUDGET);
}

#[test]
fn a_decision_acts_for_the_speaker_on_that_workflow_alone() {
    let mut record = running(json!({"steps": [go("a", "거실")]}));
    event(&mut record, "BLOCKED", Some("a"), json!({}));
    let elsewhere = json!({"active_workflow": "cancel", "steps": [go("b", "아이 방")]});
    let deliberation = Deliberation::of_decision(&record.goal, robot(), NOW).unwrap();
    let sent = json!(
        think(deliberation, &[elsewhere, json!({"steps": [go("b", "아이 방")]})]).0.trace.commands
    );
    assert_eq!(
        [&sent[0]["cloud_workflow_id"], &sent[0]["speaker_policy"]["speaker_id"]],
        ["wf_t1", "me"]
    );
    assert_eq!(sent[0]["replan"], true);
}

#[test]
fn a_planner_cannot_give_itself_rights() {
    let mut step = go("a", "거실");
    step["speakerPolicy"] = json!({"authority_gate": "pass"});
    for state in ["unknown", "multi_speaker"] {
        let guest = json!({"speaker_context": {"speaker_id": "me", "speaker_state": state}});
        let (conclusion, asked, _) =
            think(turn(guest.clone()), &[json!({"steps": [step]}), json!({"steps": [step]})]);
        assert_eq!(
            (conclusion.commands.len(), &asked[1]["refusal"]["reason_code"]),
            (0, &json!("SPEAKER_NOT_AUTHORIZED"))
        );
        assert_eq!(
            think(turn(guest), &[json!({"steps": [{"capability": "get_battery"}]})])
                .0
                .commands
                .len(),
            1
        );
    }
    assert_eq!(
        think(turn(json!({"speaker_context": null})), &[json!({"steps": [step]})]).0.commands.len(),
        1
    );
}

#[test]
fn what_could_move_the_robot_at_the_wrong_time_goes_back_with_its_cause() {
    let after = |mut step: Value, key: &str, value: Value| {
        step[key] = value;
        step
    };
    for (planned, cause) in [
        (json!([{"route": "SCH", "purpose": "7시 30분에"}]), "delayMs"),
        (json!([after(go("a", "거실"), "route", json!("SCH"))]), "how long"),
        (json!([{"route": "SCH", "delayMs": 600_000}, go("a", "거실")]), "no step waits"),
        (
            json!([{"id": "r", "capability": "get_battery"}, after(go("a", "거실"), "input_from", json!("r"))]),
            "nothing uses",
        ),
        (json!([after(go("a", "거실"), "depend_on", json!(["x"]))]), "depends_on"),
        (json!([after(go("a", "거실"), "route", json!("FRG"))]), "ODL"),
        (json!([{"capability": "start_security"}]), "does not offer"),
        (json!([{"route": "ODL", "purpose": "거실 이동"}]), "capability"),
    ] {
        let (_, asked, _) =
            think(turn(json!({})), &[json!({"steps": planned}), json!({"say": "못 해요."})]);
        assert!(
            asked[1]["refusal"]["detail"].as_str().unwrap().contains(cause),
            "{}",
            asked[1]["refusal"]
        );
    }
}

#[test]
fn a_result_fills_a_parameter_before_admission_and_stays_in_the_cloud() {
    let mut step = go("a", "");
    step["params"]["position"] = json!({"from": "find.room"});
    let planned = json!({"steps": [{"id": "find", "route": "FRG"}, step]});
    let found = answer(&[planned.clone(), json!({"room": "거실", "private": "x"})]);
    assert_eq!(steps(&found)[0]["params"]["position"], "거실");
    assert!(!json!(found.trace.commands).to_string().contains("private"));
    let (lost, asked, _) =
        think(turn(json!({})), &[planned, json!({"room": "옥상"}), json!({"say": "없어요."})]);
    assert_eq!(
        (lost.commands.len(), &asked[2]["refusal"]["reason_code"]),
        (0, &json!("position_not_found"))
    );
}

#[test]
fn a_repeat_of_a_replys_plan_can_start_nothing() {
    let mut record = Supervised::new("wf_t1");
    let command = answer(&[json!({"steps": [go("a", "거실")]})]).commands.remove(0);
    let first = json!(record.goal.send_in_reply(command, NOW, NOW));
    record.goal.repeat_commands();
    assert_eq!(record.goal.take_due(NOW + 1), []);
    let repeat = json!(record.goal.take_due(NOW + 5_000));
    assert!(first["expires_at_ms"].as_u64() > Some(NOW));
    assert_eq!(
        [&repeat[0]["expires_at_ms"], &repeat[0]["request_id"]],
        [&json!(0), &first["request_id"]]
    );
}

#[test]
fn a_question_is_forgotten_after_five_minutes_and_a_conversation_with_its_speaker() {
    let session = |role, age: u64| {
        json!({"last_speaker_id": "other", "history": [
        {"role": "user", "text": "비밀", "at_ms": NOW - age}, {"role": role, "text": "할까요?", "at_ms": NOW - age}]})
    };
    let lines = |state| {
        think(turn(json!({"session_state": state})), &[json!({"say": "네."})]).1[0]["history"]
            .as_array()
            .unwrap()
            .len()
    };
    assert_eq!(
        [session("question", 0), session("robot", 0), session("question", 300_001), json!(7)]
            .map(lines),
        [1, 0, 0, 0]
    );
}

#[test]
fn a_report_says_what_the_evidence_shows() {
    let said = |planned: Value, proof: Value, later_ms| {
        let mut record = running(json!({"steps": [planned]}));
        event(&mut record, "COMPLETED", Some("a"), proof);
        event(&mut record, "WORKFLOW_COMPLETED", None, json!({}));
        report(&record.goal, &robot(), NOW + later_ms).map(|reply| reply.say)
    };
    assert_eq!(
        said(go("a", "아이방"), json!({"evidence": "physical"}), 0).unwrap(),
        "아이 방에 도착했어요."
    );
    assert_eq!(
        said(go("a", "거실"), json!({"evidence": "reported"}), 0).unwrap(),
        "거실 이동은 끝난 것을 확인하지 못했어요."
    );
    let measure = json!({"id": "a", "capability": "vital_sign"});
    assert_eq!(
        said(measure, json!({"evidence": "session_ended"}), 0).unwrap(),
        "바이탈사인 측정 화면이 닫혔어요."
    );
    assert_eq!(said(go("a", "거실"), json!({"evidence": "physical"}), 3_600_000), None);
}

fn refusal(deliberation: Deliberation, planned: Value) -> String {
    let (conclusion, asked, stops) = think(deliberation, &[planned, json!({"say": "네."})]);
    assert_eq!((conclusion.commands.len(), stops), (0, 0));
    asked[1]["refusal"]["detail"].as_str().unwrap().to_owned()
}

#[test]
fn a_wait_in_a_purpose_delays_its_step_and_a_question_starts_nothing() {
    let later =
        json!({"route": "SCH", "purpose": "wait 10 minutes", "capability": "return_to_station"});
    assert_eq!(steps(&answer(&[json!({"steps": [later]})]))[0]["delayMs"], 600_000);
    let asks = json!({"say": "갈까요?", "expect_reply": true, "steps": [go("a", "거실")]});
    assert!(refusal(turn(json!({})), asks).contains("expect_reply"));
}

#[test]
fn only_a_person_sets_going_what_was_stopped_or_may_have_run() {
    let held = |reason: &str| {
        let mut record = running(json!({"steps": [go("a", "거실")]}));
        event(&mut record, "BLOCKED", Some("a"), json!({"reason_code": reason}));
        Deliberation::of_decision(&record.goal, robot(), NOW).unwrap()
    };
    let verb = |verb| json!({"active_workflow": verb});
    for reason in ["SAFETY_STOP", "INTERRUPTED", "OUTCOME_UNKNOWN"] {
        for planned in [verb("resume"), verb("retry"), json!({"steps": [go("b", "거실")]})] {
            assert!(refusal(held(reason), planned).contains("only the user"), "{reason}");
        }
    }
    assert!(refusal(held("SAFETY_STOP"), verb("cancel")).contains("only the user"));
    assert!(think(held("INTERRUPTED"), &[verb("cancel")]).0.has_stop());

    let mut record = running(json!({"steps": [go("a", "거실")]}));
    let brief = json!({"voice_context": {"workflows": [{"cloud_workflow_id": "wf_t1", "state": "RUNNING"}]}});
    carry_out(&mut record, think(turn(brief), &[verb("pause")]).0);
    signal(&mut record, 1, "LOW_BATTERY", "");
    for planned in [verb("resume"), json!({"steps": [go("b", "거실")]})] {
        let deliberation = Deliberation::of_decision(&record.goal, robot(), NOW).unwrap();
        assert!(refusal(deliberation, planned).contains("only the user"));
    }
}

#[test]
fn a_verb_does_what_the_person_meant_as_the_workflow_stands() {
    let during = |state: &str| {
        turn(
            json!({"voice_context": {"workflows": [{"cloud_workflow_id": "old", "state": state, "reason_code": "PATH_BLOCKED"}]}}),
        )
    };
    let sent = |state, planned| {
        let commands = json!(think(during(state), &[planned]).0.trace.commands);
        let name =
            |it: &Value| format!("{} {}", it["type"], it["cloud_workflow_id"]).replace('"', "");
        commands.as_array().unwrap().iter().map(name).collect::<Vec<_>>()
    };
    let instead = json!({"active_workflow": "replan", "steps": [go("b", "거실")]});
    assert_eq!(sent("PAUSED", instead), ["cancel_workflow old", "device_task_requests wf_t1"]);
    assert_eq!(sent("PAUSED", json!({"active_workflow": "Retry"})), ["resume_workflow old"]);
    assert_eq!(sent("RUNNING", json!({"active_workflow": "replan"})), ["cancel_workflow old"]);
    assert!(refusal(during("HELD"), json!({"active_workflow": "resume"})).contains("retry"));
    let more = json!({"active_workflow": "extend", "steps": [go("b", "거실")]});
    assert!(refusal(during("HELD"), more).contains("replan"));
}

#[test]
fn a_stop_needs_no_workflow_and_an_apology_does_not_deny_it() {
    let sloppy = json!({"active_workflow": "STOP", "mood": "calm"});
    let (conclusion, _, stops) = think(turn(json!({})), &[sloppy.clone(), sloppy]);
    assert_eq!((stops, conclusion.commands.len()), (2, 0));
    assert_eq!(
        steps(&answer(&[json!({"active_workflow": "stop"})]))[1]["capability"],
        "stop_cleaning"
    );
    assert!(conclusion.trace.say.starts_with("하던 일은 멈출게요."));
}

#[test]
fn a_stop_is_found_in_a_late_answer_however_it_is_written() {
    let stop = json!({"active_workflow": "stop"});
    for late in [
        format!("\u{feff}{stop}"),
        format!("\u{feff}{}", json!({"answer": stop, "usage": {}})),
        json!({"answer": stop, "usage": null}).to_string(),
        json!({"steps": [{"route": null, "taskMethod": "stopMovement"}]}).to_string(),
        json!({"active_workflow": "stop", "reason": "x".repeat(200_000)}).to_string(),
    ] {
        let stops = turn(json!({})).stops_in(&late);
        assert!(stops.len() == 1 && stops[0].is_stop(), "{late:.80}");
    }
}

#[test]
fn a_lookup_that_says_no_rules_out_what_waits_for_it() {
    let lookup = json!({"id": "air", "route": "FRG"});
    let waiting = |key: &str, value: Value| {
        let mut step = go("b", "거실");
        step[key] = value;
        step
    };
    let otherwise = json!({"path": "steps.air.proceed", "op": "==", "value": false});
    for (step, commands) in [
        (waiting("depends_on", json!("air")), 0),
        (waiting("params", json!({"position": {"from": "air.room"}})), 0),
        (waiting("condition", otherwise), 1),
    ] {
        let answers = [json!({"steps": [lookup, step]}), json!({"proceed": false, "room": "거실"})];
        assert_eq!(answer(&answers).commands.len(), commands, "{step}");
    }

    let later = json!({"id": "air", "route": "FRG", "depends_on": "a"});
    let planned = json!({"steps": [go("a", "거실"), later, waiting("depends_on", json!("air"))]});
    assert_eq!(
        steps(&answer(std::slice::from_ref(&planned)))[2]["condition"]["path"],
        "steps.air.proceed"
    );
    for (result, proceeds) in
        [(json!({"query": "비밀"}), true), (json!({"query": "비밀", "proceed": "no"}), false)]
    {
        let mut record = running(planned.clone());
        let message = json!({"type": "device_task_requests", "cloud_workflow_id": "wf_t1", "step_results": {"air": result}});
        let command = Command::new(
            serde_json::from_value(message).unwrap(),
            Intent::default(),
            &Catalog::builtin(),
            &[],
        );
        let id = record.goal.send(command.unwrap(), NOW);
        assert_eq!(
            json!(record.goal.take_due(NOW))[0]["step_results"]["air"],
            json!({"proceed": proceeds})
        );
        hear(&mut record, json!({"type": "receipt", "request_id": id, "status": "accepted"}));
        assert_eq!(record.goal.view().step_results["air"], result);
    }
}

#[test]
fn a_report_of_a_shortfall_tells_what_was_done_too() {
    let said = |name, more| {
        let home = json!({"id": "b", "capability": "return_to_station", "depends_on": "a"});
        let effects = json!([{"step": "a"}, {"step": "b"}]);
        let mut record =
            running(json!({"steps": [go("a", "거실"), home], "desired_effects": effects}));
        event(&mut record, "COMPLETED", Some("a"), json!({"evidence": "physical"}));
        event(&mut record, name, Some("b"), more);
        event(&mut record, "WORKFLOW_COMPLETED", None, json!({}));
        report(&record.goal, &robot(), NOW).unwrap().say
    };
    assert_eq!(
        said("SKIPPED", json!({})),
        "거실에 도착했어요. 조건이 맞지 않는 일은 하지 않았어요."
    );
    let unproven = said("COMPLETED", json!({"evidence": "reported"}));
    assert!(
        unproven.starts_with("거실에 도착했어요.") && unproven.ends_with("확인하지 못했어요."),
        "{unproven}"
    );
}

#[test]
fn a_newer_hold_does_not_hide_an_unknown_outcome() {
    let mut record =
        running(json!({"steps": [go("a", "거실"), {"id": "b", "capability": "get_battery"}]}));
    event(&mut record, "BLOCKED", Some("a"), json!({"reason_code": "OUTCOME_UNKNOWN"}));
    event(&mut record, "BLOCKED", Some("b"), json!({"reason_code": "TIMEOUT"}));
    let deliberation = Deliberation::of_decision(&record.goal, robot(), NOW).unwrap();
    assert!(refusal(deliberation, json!({"active_workflow": "retry"})).contains("only the user"));
}

#[test]
fn a_no_reaches_the_robots_step_through_another_cloud_step() {
    let planned = |after: &[&str]| {
        json!({"steps": [go("a", "거실"), {"id": "air", "route": "FRG", "depends_on": after},
        {"id": "tell", "route": "DEF", "input_from": "air"}, {"capability": "return_to_station", "depends_on": "tell"}]})
    };
    let in_turn = answer(&[planned(&[]), json!({"proceed": false}), json!({"say": "좋아요."})]);
    assert_eq!(steps(&in_turn).as_array().unwrap().len(), 1);
    let later = steps(&answer(&[planned(&["a"])]));
    assert_eq!(later[3]["condition"]["all"][0]["path"], "steps.air.proceed");
}

use serde_json::{Value, json};

use super::{Reply, Said, StatusAnswer, Subject, TaskNews};
use crate::catalog::Catalog;
use crate::context::{Context, Room};
use crate::contract::{CallArgs, Submission, TaskIds, TaskState};
use crate::time::{BootMs, WallMs};

const OTHER: &str = r#"
[dialect]
success_codes = [0]
calls = { submitTask = "job.run", cancelTask = "job.abort" }
extra_arguments = { client = "bridge" }
arguments = { taskMethod = "job.op", params = "job.in", task_id = { path = "job.no", type = "number" }, cloud_step_id = false, timeoutMs = { path = "seconds", scale = 0.001 } }
reply = { ok = "data", "error.reason_code" = "code" }
answers = { task_id = "no", tasks = ".", task = "job" }
task = { task_id = "no", state = { path = "phase", values = { RUNNING = [1, 2], COMPLETED = 9 } } }
event = { task_id = "job.no", eventName = "kind", result = "out" }
reason_codes = { TASK_NOT_FOUND = 404, PATH_BLOCKED = ["E7", "E8"] }
settings.night_mode = { path = "night", values = { true = "ON", false = "OFF" } }
result.completedAreaId = "where.zone"

[dialect.context]
"battery.percent" = { path = "power.level", scale = 0.01 }
"map.rooms" = "zones"
"map.rooms.id" = "no"
"map.rooms.name" = "label.ko"

[dialect.methods.setAirCleanerOperation]
method = "purify"
params = { mode = false, action = { path = "cmd", values = { 1 = "GO", 0 = "END" } } }

[dialect.capabilities.move]
params.position = { path = "goal.zone", room = "id", type = "number" }
events = { completed = ["there"], failed = ["stuck"] }

[capabilities.go_to_point]
method = "setMoveTo"
label = "이동"
effect = "motion"
activity = "movement"
params.x = { type = "decimal", required = true, min = -9.5, max = 9.5 }
"#;

fn other() -> std::sync::Arc<Catalog> {
    Catalog::with_site(OTHER).unwrap()
}

fn params(catalog: &Catalog, capability: &str, given: Value) -> Value {
    let map = [Room { id: "2".into(), name: "거실".into() }];
    let capability = catalog.capability(capability).unwrap();
    capability.device_params(given.as_object().unwrap(), Some(&map)).into()
}

#[test]
fn a_call_gets_its_name_its_paths_and_its_units() {
    let submission = Submission {
        request_id: "r".into(),
        cloud_workflow_id: "w".into(),
        cloud_step_id: "s".into(),
        task_method: Some("m".into()),
        params: Some(Default::default()),
        timeout_ms: 1_500,
        ..Submission::default()
    };
    let args = json!({"client": "bridge", "request_id": "r", "cloud_workflow_id": "w", "job": {"op": "m", "in": {}}, "seconds": 1.5});
    assert_eq!(
        json!(other().write_call(&submission.into())),
        json!({"call": "job.run", "args": args})
    );
    let cancel = other().write_call(&CallArgs::CancelTask { task_id: "7".into() });
    assert_eq!(json!(cancel.args), json!({"client": "bridge", "job": {"no": 7}}));
}

#[test]
fn parameters_are_moved_dropped_and_respelled() {
    let catalog = other();
    assert_eq!(params(&catalog, "move", json!({"position": "거실"})), json!({"goal": {"zone": 2}}));
    assert_eq!(params(&catalog, "clean", json!({"speed": 2})), json!({"cmd": "GO", "speed": 2}));
    let setting = json!({"key": "night_mode", "value": true});
    assert_eq!(params(&catalog, "set_config", setting), json!({"key": "night", "value": "ON"}));
    assert_eq!(params(&Catalog::builtin(), "clean", json!({"areaId": "거실"}))["areaId"], "2");
}

#[test]
fn a_decimal_keeps_its_fraction_and_its_bounds() {
    let catalog = other();
    let x = &catalog.capability("go_to_point").unwrap().params["x"];
    assert_eq!(x.check(&json!(-1.25)).ok(), Some(json!(-1.25)));
    assert_eq!(x.check(&json!("0.5")).ok(), Some(json!(0.5)));
    for wrong in [json!(9.51), json!("NaN"), json!("near"), json!(true)] {
        assert!(x.check(&wrong).is_err(), "{wrong}");
    }
}

#[test]
fn replies_are_read_by_their_own_codes() {
    let catalog = other();
    let dialect = catalog.dialect();
    let accepted = dialect.read_reply(json!({"code": 0, "data": {"no": 7}}));
    let accepted = dialect.read_submission(accepted, &TaskIds::default()).unwrap();
    assert_eq!(accepted.ids.task_id.as_deref(), Some("7"));
    let gone = dialect.read_reply(json!({"code": 404}));
    assert!(matches!(dialect.read_status(&gone), StatusAnswer::NotFound));
    assert!(dialect.read_reply(json!({"code": "E8"})).has_code("PATH_BLOCKED"));
    assert!(dialect.read_reply(json!({"error": {"reason_code": "WITHDRAWN"}})).was_withdrawn());

    let list =
        Reply::Ok(json!([{"no": 1, "phase": 2}, {"no": 2, "phase": "9"}, {"no": 3, "phase": 5}]));
    let states: Vec<_> =
        dialect.read_task_list(&list).unwrap().into_iter().map(|it| it.said).collect();
    assert!(
        states == [TaskState::Running, TaskState::Completed, TaskState::Unknown].map(Said::State)
    );
}

#[test]
fn an_event_means_what_its_own_capability_says() {
    let catalog = other();
    let updates = |capability: &str, kind: &str| {
        let raw = json!({"kind": kind, "job": {"no": 7}, "out": {"where": {"zone": 2}}});
        let capability = catalog.capability(capability).unwrap();
        let event = catalog.dialect().read_event(&raw).unwrap();
        event.updates(Subject::Task { capability, awaits_end: true }, &catalog)
    };
    let arrived = updates("move", "there").remove(0);
    assert_eq!(arrived.news, TaskNews::Became(TaskState::Completed));
    assert_eq!(arrived.result.area().as_deref(), Some("2"));
    assert!(updates("return_to_station", "there").is_empty());
    assert!(!updates("move", "COMPLETED")[0].news.state().is_final());
    assert_eq!(updates("move", "stuck")[0].reason_code.as_ref().unwrap().as_str(), "stuck");
}

#[test]
fn a_context_field_is_only_as_fresh_as_where_it_came_from() {
    let read = |raw: Value| Context::new(&other(), &raw, BootMs(0), WallMs(0));
    let context = read(json!({"power": {"level": 0.82}, "settings": {"night": "OFF"},
        "zones": [{"no": 2, "label": {"ko": "거실"}}]}));
    assert_eq!(context.value("battery.percent", BootMs(0)), Some(&json!(82)));
    assert_eq!(context.value("settings.night_mode", BootMs(0)), Some(&json!(false)));
    assert_eq!(context.last_rooms(), [Room { id: "2".into(), name: "거실".into() }]);
    let stale = read(json!({"power": {"level": 0.82, "stale": true}}));
    assert_eq!(stale.value("battery.percent", BootMs(0)), None);
}

#[test]
fn what_the_robot_lacks_needs_no_wording_and_is_refused() {
    let site = "not_connected = ['clean_all', 'clean_rooms', 'clean_by_air_quality']
        [dialect]
        calls.scheduleTask = false
        params.until = false
        capabilities.clean = { task_ends_at_start = true, events.completed = 'fan.off' }";
    let catalog = Catalog::with_site(site).unwrap();
    let code = |step: &str| {
        crate::preview(&format!("[{step}]"), &catalog, None).err().map(|it| it.code.to_string())
    };
    assert_eq!(code(r#"{"cloud_step_id": "s", "capability": "clean"}"#), None);
    assert_eq!(
        code(r#"{"cloud_step_id": "s", "capability": "clean_all"}"#).unwrap(),
        "NOT_EXPOSED"
    );
    let scheduled = r#"{"cloud_step_id": "s", "capability": "clean", "run_at_ms": 1900000000000}"#;
    assert_eq!(code(scheduled).unwrap(), "NOT_EXPOSED");
}

#[test]
fn an_entry_that_would_do_nothing_is_a_load_error() {
    let cases = [
        ("[events.names]\n'movement.arrived' = 'COMPLETE'", "did you mean COMPLETED"),
        ("not_connected = ['observe_scen']", "did you mean observe_scene"),
        ("not_connected = ['stop_movement']", "safety stop"),
        ("[dialect.calls]\nsubmit_task = 'x'", "did you mean submitTask"),
        ("[dialect.event]\ntaskId = 'id'", "did you mean task_id"),
        ("[dialect.event]\ntask_id = false", "cannot do without"),
        ("[dialect.event]\ntask_id = { type = 'number' }", "only for what the bridge sends"),
        ("[dialect]\nechoes_ids = false\nevent.request_id = 'r'", "echoes_ids is false"),
        ("[dialect.arguments]\ntaskMethod = 'params'", "two fields"),
        ("[dialect.task]\nstate.values = { DONE = 'COMPLETED' }", "the key is the bridge's state"),
        ("[dialect.task]\nstate.values = { FAILED = 'X', CANCELLED = 'X' }", "already stands"),
        ("[dialect.context]\n'battery.level' = 'x'", "battery.percent"),
        ("[dialect.reason_codes]\nE7 = 'PATH_BLOCKED'", "the key is the bridge's code"),
        ("[dialect.capabilities.mov]\nmethod = 'x'", "did you mean move"),
        ("[dialect.capabilities.move]\nparams.speed = 'x'", "it has position"),
        ("[dialect.capabilities.move]\nparams.position = false", "required"),
        ("[dialect.capabilities.speak]\nparams.text = { room = 'id' }", "no room"),
        ("[dialect.capabilities.speak]\ntask_ends_at_start = true", "may outlive its task"),
        ("[dialect.capabilities.move]\ntask_ends_at_start = true", "may outlive its task"),
        ("[dialect.result]\noutcome.values = { stoped = 'KEY' }", "did you mean stopped"),
        ("[dialect.result]\noutcome.values = { KEY = 'stopped' }", "comes first"),
        ("[dialect.methods.setConfig]\nparams = { key = 'x', value = 'x' }", "two would be sent"),
        ("[dialect.task]\nstate = { scale = 2 }", "no quantity"),
        ("[dialect.calls]\n'job.run' = 'submitTask'", "comes first"),
        ("[dialect.calls]\ncancelTask = false", "expected DeviceAgent's name"),
        ("[events.names]\nCOMPLETED = 'job.done'", "comes first"),
        ("[dialect.capabilities.pause_security]\nmethod = 'stopSecurityMode'", "the same call"),
        ("not_connected = ['rotate']\n[dialect.capabilities.rotate]\nmethod = 'x'", "never apply"),
        ("[dialect.capabilities.clean]\nparams.until = false", "events.under_way"),
        ("[dialect.capabilities.move]\nevents = { completed = ['a'], failed = ['a'] }", "twice"),
        ("[dialect.capabilities.move]\nevents.done = ['a']", "completed"),
        ("[dialect.settings]\nnight = 'x'", "night"),
    ];
    for (site, cause) in cases {
        let error = Catalog::with_site(site).err().map(|it| it.to_string()).unwrap_or_default();
        assert!(error.contains(cause), "{site}\n{error}");
    }
}

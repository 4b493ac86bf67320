//! A second DeviceAgent: the same robot behind the words of the robot team's documents. It has none
//! of the optional features, and refuses what only the assumed dialect has.

use serde_json::{Map, Value, json};

use crate::{Event, EventName, Failure, Home, home::STATION_ID};

const ECHOED_IDS: [&str; 3] = ["request_id", "cloud_workflow_id", "cloud_step_id"];
const CLEANING_METHODS: [&str; 3] = ["setAirCleanerOperation", "stopCleaning", "ampStop"];

type Object = Map<String, Value>;

/// A call's arguments in the simulator's own words.
pub(crate) fn read_arguments(theirs: &Value, home: &Home) -> Result<Value, Failure> {
    let mut args = theirs.as_object().cloned().unwrap_or_default();
    refuse(&args, &["task_id"])?;
    if let Some(id) = args.remove("taskId") {
        args.insert("task_id".into(), whole_number("taskId", &id)?.into());
    }
    read_params(&mut args, home)?;
    let steps = args.get_mut("steps").and_then(Value::as_array_mut);
    for step in steps.into_iter().flatten().filter_map(Value::as_object_mut) {
        refuse(step, &["depends_on"])?;
        if let Some(earlier) = step.remove("after_step") {
            step.insert("depends_on".into(), json!([earlier]));
        }
        read_params(step, home)?;
    }
    Ok(args.into())
}

fn read_params(task: &mut Object, home: &Home) -> Result<(), Failure> {
    let Some(params) = task.get_mut("params").and_then(Value::as_object_mut) else { return Ok(()) };
    refuse(params, &["position", "areas", "until"])?;
    let name_of = |id: &Value| {
        let id = whole_number("areaId", id)?;
        Ok(home.rooms.iter().find(|room| room.id == id).map_or(id, |room| room.name.clone()))
    };
    if let Some(id) = params.remove("areaId") {
        params.insert("position".into(), name_of(&id)?.into());
    }
    if let Some(Value::Array(ids)) = params.remove("areaIds") {
        params.insert("areas".into(), ids.iter().map(name_of).collect::<Result<Value, Failure>>()?);
    }
    Ok(())
}

fn refuse(object: &Object, foreign: &[&str]) -> Result<(), Failure> {
    match foreign.iter().find(|name| object.contains_key(**name)) {
        Some(name) => Err(Failure::invalid(format!("there is no field {name}"))),
        None => Ok(()),
    }
}

fn whole_number(name: &str, value: &Value) -> Result<String, Failure> {
    let number = value.as_u64().ok_or_else(|| Failure::invalid(format!("{name} is a number")))?;
    Ok(number.to_string())
}

pub(crate) fn write_answer(call: &str, mut ok: Value) -> Value {
    match call {
        "getPlanningContext" => write_context(&mut ok),
        "listTasks" => ok["tasks"].as_array_mut().into_iter().flatten().for_each(write_task),
        _ => write_task(&mut ok),
    }
    ok
}

pub(crate) fn write_event(event: &Event) -> Value {
    let mut said = json!(event);
    let result = event.result.as_ref().unwrap_or(&Value::Null);
    let is_cleaning = CLEANING_METHODS.contains(&event.task.method);
    let reason = event.failure.as_ref().map(|failure| failure.reason_code.as_str());
    let name = match (event.name, result["outcome"].as_str()) {
        (EventName::Progress, _) => event.stage,
        (EventName::Completed, _) if event.task.method == "workflow" => Some("WORKFLOW_COMPLETED"),
        (EventName::Completed, _) if result["position_id"] == STATION_ID => {
            Some("movement.stationCharging")
        }
        (EventName::Completed, _) if event.task.method == "setMoveTo" => Some("movement.arrived"),
        (EventName::Completed, Some("started")) if is_cleaning => Some("cleaning.started"),
        (EventName::Completed, Some("stopped")) if is_cleaning => Some("cleaning.stopped"),
        (EventName::Completed, Some("finished")) if is_cleaning => Some("cleaning.reportDone"),
        (EventName::Failed, _) => reason.filter(|reason| *reason == "DOCKING_FAILED"),
        _ => None,
    };
    if let (Some(name), Some(fields)) = (name, said.as_object_mut()) {
        fields.retain(|key, value| key != "stage" && value != name);
        fields.insert("eventName".into(), name.into());
    }
    write_task(&mut said);
    said
}

pub(crate) fn remove_echo(task: &mut Value) {
    if let Some(task) = task.as_object_mut() {
        task.retain(|key, _| !ECHOED_IDS.contains(&key.as_str()));
    }
}

fn write_task(task: &mut Value) {
    remove_echo(task);
    rename(task, "task_id", "taskId");
}

fn write_context(context: &mut Value) {
    for room in context["map"]["rooms"].as_array_mut().into_iter().flatten() {
        rename(room, "id", "areaId");
        rename(room, "name", "areaName");
    }
    rename(&mut context["location"], "room_id", "areaId");
    rename(&mut context["location"], "room_name", "areaName");
}

/// An id becomes a number.
fn rename(object: &mut Value, ours: &str, theirs: &str) {
    let Some(object) = object.as_object_mut() else { return };
    if let Some(value) = object.remove(ours) {
        let number =
            value.as_str().filter(|_| theirs.ends_with("Id")).and_then(|id| id.parse::<u64>().ok());
        object.insert(theirs.into(), number.map_or(value, Value::from));
    }
}

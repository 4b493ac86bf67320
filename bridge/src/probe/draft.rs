//! Proposes lines for the site catalog from what a probe saw. A guess at what an event means is
//! left as a comment, since a wrong one calls a step done.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use serde_json::{Value, json};

use super::port::Port;
use super::reads::Reads;
use super::task::TriedTask;
use super::trial::Tried;
use super::verdicts::Unechoed;
use crate::contract::{TaskState, fold_name};
use crate::dialect::{Carrier, Reply, Said, Subject};

const DEEPEST: usize = 4;

/// Each field's usual names in other dialects, folded. Its own comes first.
const TASK_ID: &[&str] = &["taskid", "jobid", "id"];
const STATE: &[&str] = &["state", "status", "taskstate", "phase"];
const EVENT_NAME: &[&str] = &["eventname", "event", "eventtype", "name", "type", "kind"];
const OF_TASK: [(&str, &[&str]); 6] = [
    ("taskMethod", &["taskmethod", "method"]),
    ("result", &["result", "output"]),
    ("reason_code", &["reasoncode", "errorcode"]),
    ("request_id", &["requestid"]),
    ("cloud_workflow_id", &["cloudworkflowid"]),
    ("cloud_step_id", &["cloudstepid"]),
];

#[derive(Default)]
struct Draft(BTreeMap<String, BTreeSet<String>>);

/// To be added to the site catalog that the probe ran with. Empty if there is nothing to add.
pub fn draft(reads: &Reads, tried: Option<&Tried>, unechoed: &[Unechoed], port: &Port) -> String {
    let mut draft = Draft::default();
    draft.add_replies(reads, port);
    draft.add_context(reads, port);
    let list = tried.and_then(|tried| tried.list_body.as_ref()).or(reads.bodies.get("listTasks"));
    draft.add_tasks(&port.read(list), port);
    if let Some(tried) = tried {
        draft.add_events(tried, port);
    }
    let maps_ids = draft.0.values().flatten().any(|line| line.starts_with("request_id"));
    if !maps_ids && port.catalog.dialect().echoes_ids {
        // Recovery needs only the request id, and only in the list.
        if unechoed.contains(&Unechoed { carrier: Carrier::Task, id: "request_id" }) {
            draft.add("dialect", "echoes_ids = false".to_owned());
        } else {
            for Unechoed { carrier, id } in unechoed {
                draft.add(
                    if *carrier == Carrier::Event { "dialect.event" } else { "dialect.task" },
                    format!("{id} = false"),
                );
            }
        }
    }
    draft.0.iter().fold(String::new(), |mut text, (table, lines)| {
        let _ = writeln!(text, "[{table}]");
        lines.iter().for_each(|line| _ = writeln!(text, "{line}"));
        text + "\n"
    })
}

/// Every field with its dotted path, the shallowest first.
fn fields(root: &Value) -> Vec<(String, &Value)> {
    let (mut found, mut from) = (vec![(String::new(), root)], 0);
    for _ in 0..DEEPEST {
        let level = std::mem::replace(&mut from, found.len())..found.len();
        for at in level {
            let (parent, value) = found[at].clone();
            let dot = if parent.is_empty() { "" } else { "." };
            found.extend(
                value
                    .as_object()
                    .into_iter()
                    .flatten()
                    .map(|(key, it)| (format!("{parent}{dot}{key}"), it)),
            );
        }
    }
    found.split_off(1)
}

fn last_name(path: &str) -> String {
    fold_name(path.rsplit('.').next().unwrap_or(path))
}

fn find_named(root: &Value, names: &[&str]) -> Option<String> {
    let fields = fields(root);
    names
        .iter()
        .find_map(|name| fields.iter().find(|(path, _)| last_name(path) == *name))
        .map(|(path, _)| path.clone())
}

impl Draft {
    fn add(&mut self, table: &str, line: String) {
        self.0.entry(table.to_owned()).or_default().insert(line);
    }

    /// Unless the field is read from there already, or the catalog has an entry for it.
    fn map(&mut self, table: &str, ours: &str, theirs: Option<String>, port: &Port) {
        let table_name = format!("dialect.{table}");
        let key = if ours.contains('.') { json!(ours).to_string() } else { ours.to_owned() };
        let is_drafted = self
            .0
            .get(&table_name)
            .is_some_and(|lines| lines.iter().any(|it| it.starts_with(&format!("{key} ="))));
        let is_known = is_drafted || port.catalog.dialect().has_entry(table, ours);
        if let Some(theirs) = theirs.filter(|theirs| theirs != ours && !is_known) {
            self.add(&table_name, format!("{key} = {}", json!(theirs)));
        }
    }

    fn add_replies(&mut self, reads: &Reads, port: &Port) {
        let body = |call| reads.bodies.get(call).unwrap_or(&Value::Null);
        if matches!(port.read(Some(body("listTasks"))), Reply::Ok(Value::Null | Value::Bool(_))) {
            let ok = find_named(body("listTasks"), &["result", "data", "body", "payload"]);
            self.map("reply", "ok", ok.or(body("listTasks").is_object().then(|| ".".into())), port);
        }
        match port.read(reads.bodies.get("getTaskStatus")) {
            Reply::Error { reason_code: Some(code), .. }
                if !matches!(code.as_str(), "TASK_NOT_FOUND" | "UNSUPPORTED") =>
            {
                self.add("dialect.reason_codes", format!("# TASK_NOT_FOUND = {}", json!(code)));
            }
            Reply::Error { reason_code: Some(_), .. } | Reply::Lost => {}
            _ => self.map(
                "reply",
                "error.reason_code",
                find_named(body("getTaskStatus"), &["reasoncode", "errorcode", "code"]),
                port,
            ),
        }
    }

    fn add_context(&mut self, reads: &Reads, port: &Port) {
        let reply = port.read(reads.bodies.get("getPlanningContext"));
        let Some(raw) = port.catalog.dialect().context_in(&reply) else { return };
        if let Some((wrapper, _)) =
            raw.as_object().filter(|it| it.len() == 1).and_then(|it| it.iter().next())
            && port.catalog.sources().all(|(source, _)| source != wrapper)
        {
            return self.map("answers", "context", Some(wrapper.clone()), port);
        }
        let (all, read) = (fields(raw), port.catalog.dialect().read_context(raw));
        for (source, field, _) in port
            .catalog
            .context_fields()
            .filter(|(source, field, _)| read[source].get(field).is_none())
        {
            let ours = format!("{source}.{field}");
            let same = all.iter().find(|(path, _)| {
                fold_name(path).replace('.', "") == fold_name(&ours).replace('.', "")
            });
            self.map("context", &ours, same.map(|(path, _)| path.clone()), port);
        }
        let is_map = |(path, value): &&(String, &Value)| {
            value[0].is_object()
                && ["rooms", "areas", "zones"].iter().any(|it| last_name(path).contains(it))
        };
        if let Some((path, rooms)) = all.iter().find(is_map) {
            self.map(
                "context",
                "map.rooms",
                (!read["map"]["rooms"].is_array()).then(|| path.clone()),
                port,
            );
            for key in ["id", "name"].into_iter().filter(|key| rooms[0].get(key).is_none()) {
                let theirs =
                    fields(&rooms[0]).into_iter().find(|(path, _)| last_name(path).ends_with(key));
                self.map(
                    "context",
                    &format!("map.rooms.{key}"),
                    theirs.map(|(path, _)| path),
                    port,
                );
            }
        }
    }

    fn add_tasks(&mut self, list: &Reply, port: &Port) {
        let Reply::Ok(ok) = list else { return };
        let whole = ok.is_array().then(|| (".".to_owned(), ok));
        let Some((path, tasks)) =
            whole.or_else(|| fields(ok).into_iter().find(|(_, it)| it.is_array()))
        else {
            return;
        };
        self.map("answers", "tasks", Some(path), port);
        let read = port.catalog.dialect().read_task_list(list).unwrap_or_default();
        for (at, task) in tasks.as_array().into_iter().flatten().enumerate() {
            self.add_task_fields("task", task, port);
            let state = find_named(task, STATE);
            if read.get(at).is_some_and(|it| it.said == Said::State(TaskState::Unknown))
                && let Some((_, said)) =
                    fields(task).into_iter().find(|(path, _)| Some(path) == state.as_ref())
                && serde_json::from_value(said.clone()).unwrap_or(TaskState::Unknown)
                    == TaskState::Unknown
            {
                self.add(
                    "dialect.task",
                    format!("# state.values: which of the bridge's states is {said}?"),
                );
            }
            self.map("task", "state", state, port);
        }
    }

    fn add_task_fields(&mut self, table: &str, raw: &Value, port: &Port) {
        self.map(table, "task_id", find_named(raw, TASK_ID), port);
        let is_read = |ours: &str| port.catalog.dialect().echoes_ids || !ours.ends_with("_id");
        for (ours, names) in OF_TASK.into_iter().filter(|(ours, _)| is_read(ours)) {
            self.map(table, ours, find_named(raw, names), port);
        }
    }

    fn add_events(&mut self, tried: &Tried, port: &Port) {
        if let Some(Reply::Ok(ok)) =
            tried.speech.as_ref().map(|speech| port.read(speech.reply.as_ref()))
        {
            let bare = (ok.is_string() || ok.is_number()).then(|| ".".to_owned());
            self.map("answers", "task_id", bare.or_else(|| find_named(&ok, TASK_ID)), port);
        }
        for event in &port.events {
            self.add_task_fields("event", event, port);
            self.map("event", "eventName", find_named(event, EVENT_NAME), port);
        }
        tried.tasks().for_each(|task| self.add_last_event(task, port));
    }

    fn add_last_event(&mut self, task: &TriedTask, port: &Port) {
        let meaning = match task.end() {
            _ if task.end_by_event.is_some() => return,
            Some(TaskState::Completed) => "completed",
            Some(TaskState::Cancelled) => "cancelled",
            Some(_) => "failed",
            None => return,
        };
        // One that has a meaning already, or that came first, is hardly the end.
        let subject = Subject::Task { capability: &task.capability, awaits_end: true };
        let last = task
            .events
            .iter()
            .skip(1)
            .last()
            .filter(|it| it.updates(subject, &port.catalog).is_empty());
        if let Some(Said::Event { name, .. }) = last.map(|event| &event.said) {
            let table = format!("dialect.capabilities.{}", task.capability.name);
            self.add(&table, format!("# events.{meaning} = [{}]", json!(name)));
        }
    }
}

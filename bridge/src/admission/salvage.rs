//! Finds the stop in a message that was rejected, whatever else is wrong with it.

use serde_json::{Value, json};

use super::Op;
use crate::catalog::{Capability, Catalog};
use crate::contract::{
    Control, Fields, LooseObject, Plan, SpeakerPolicy, StepRequest, edits, is_traceparent,
};
use crate::digest::digest;

/// For a stop whose own ids cannot be read.
const FALLBACK_ID: &str = "stop";

/// A well-formed command that does nothing but stop.
#[derive(Debug, PartialEq)]
pub enum SalvagedStop {
    Cancel(Control),
    Pause(Control),
    /// Safety stops that wait for nothing.
    Plan(Box<Plan>),
}

/// A cancel or a pause whose workflow cannot be read has an empty id.
pub fn salvage_stop(text: &str, catalog: &Catalog) -> Option<SalvagedStop> {
    let message = LooseObject::message(text)?;
    let kind: String = message.get("type").unwrap_or_default();
    let session = message.session();
    let workflow_id =
        message.id("cloud_workflow_id").or_else(|| session.as_ref()?.id("active_workflow_id"));
    let speaker_policy = speaker(&message, session.as_ref())
        .or_else(|| speaker(session.as_ref()?, session.as_ref()));
    let (request_id, issued_at_ms) =
        (message.id("request_id"), message.milliseconds("issued_at_ms"));

    let traceparent = message.id("traceparent").filter(|text| is_traceparent(text));

    let has_no_steps = !message.has("device_task_requests")
        || message.get::<Vec<Value>>("device_task_requests").is_some_and(|steps| steps.is_empty());
    let is_replan = message.flag("replan") == Some(true);
    let is_cancel = edits(&kind, "cancel_workflow") <= 2 || (is_replan && has_no_steps);
    if is_cancel || edits(&kind, "pause_workflow") <= 2 {
        let control = Control {
            cloud_workflow_id: workflow_id.unwrap_or_default(),
            request_id,
            speaker_policy,
            issued_at_ms,
            compensate: message.flag("compensate") == Some(true),
            traceparent,
        };
        return Some(if is_cancel {
            SalvagedStop::Cancel(control)
        } else {
            SalvagedStop::Pause(control)
        });
    }
    let steps = message.objects("device_task_requests");
    let mut stops: Vec<StepRequest> = Vec::new();
    let outer = || steps.iter().filter(|step| runs_at_once(step));
    // A native workflow's parts have its speaker.
    let parts: Vec<_> = outer()
        .flat_map(|step| step.objects("steps").into_iter().map(move |part| (step, part)))
        .collect();
    let inner =
        parts.iter().map(|(whole, part)| (*whole, part)).filter(|(_, part)| runs_at_once(part));
    for (whole, step) in outer().map(|step| (step, step)).chain(inner) {
        let Some(capability) = safety_stop(step, catalog) else { continue };
        let id = step.id("cloud_step_id").or_else(|| step.id("step_id"));
        let id = id.filter(|id| stops.iter().all(|stop| stop.id() != Some(id)));
        if stops.iter().all(|stop| stop.capability.as_ref() != Some(&capability.name)) {
            stops.push(StepRequest {
                cloud_step_id: Some(
                    id.unwrap_or_else(|| format!("{FALLBACK_ID}#{}", capability.name)),
                ),
                capability: Some(capability.name.clone()),
                speaker_policy: speaker(whole, session.as_ref()),
                ..StepRequest::default()
            });
        }
    }
    if stops.is_empty() {
        return None;
    }
    // If a replan comes again, its stop must not make it pass for a repeat.
    let request_id = match is_replan {
        true => Some(format!("{:x}", digest(&json!(["replan", request_id])))),
        false => request_id,
    };
    let workflow_id = steps.iter().find_map(|step| step.id("cloud_workflow_id")).or(workflow_id);
    Some(SalvagedStop::Plan(Box::new(Plan {
        cloud_workflow_id: Some(workflow_id.unwrap_or_else(|| FALLBACK_ID.to_owned())),
        device_task_requests: stops,
        experience_id: message.id("experience_id"),
        request_id,
        speaker_policy,
        issued_at_ms,
        traceparent,
        ..Plan::default()
    })))
}

/// The safety stops that a bridge would carry out for this message, even if it rejected the rest.
pub fn safety_stops_in(text: &str, catalog: &Catalog) -> Option<Vec<StepRequest>> {
    match salvage_stop(text, catalog)? {
        SalvagedStop::Plan(plan) => Some(plan.device_task_requests),
        SalvagedStop::Cancel(_) | SalvagedStop::Pause(_) => None,
    }
}

/// Only who spoke matters to a stop. A policy that cannot be read is an unknown speaker's.
fn speaker(holder: &LooseObject, session: Option<&LooseObject>) -> Option<SpeakerPolicy> {
    if !holder.has("speaker_policy") {
        return None;
    }
    let Some(policy) = holder.object("speaker_policy") else {
        return Some(SpeakerPolicy::default());
    };
    Some(SpeakerPolicy {
        speaker_id: policy.id("speaker_id").or_else(|| session?.id("last_speaker_id")),
        speaker_state: policy.get("speaker_state"),
        ..SpeakerPolicy::default()
    })
}

/// A guard that cannot be read holds no stop back: stopping too soon is the smaller harm.
fn runs_at_once(step: &LooseObject) -> bool {
    let names_step = |field| match step.get(field) {
        Some(Value::String(id)) => !id.is_empty(),
        Some(Value::Array(ids)) => ids.iter().any(Value::is_string),
        _ => false,
    };
    let has_time = |field| step.milliseconds(field).is_some_and(|ms| ms > 0);
    let says =
        |field, value| step.get::<String>(field).is_some_and(|given| edits(&given, value) == 0);
    let has_condition = step.get::<Fields>("condition").is_some_and(|fields| !fields.is_empty());
    !(["depends_on", "after_step", "input_from", "step_completed"].into_iter().any(names_step)
        || ["delayMs", "run_at_ms"].into_iter().any(has_time)
        || has_condition
        || says("execution_target", "cloud")
        || says("task_type", "cloud_step"))
}

fn safety_stop<'a>(step: &LooseObject, catalog: &'a Catalog) -> Option<&'a Capability> {
    let params: Fields = step.get("params").unwrap_or_default();
    let token =
        step.get::<String>("token_text").and_then(|token| Op::named_by_token(&token, catalog));
    let names =
        ["capability", "taskMethod"].into_iter().filter_map(|field| step.get::<String>(field));
    let text: String = step.get("token_text").unwrap_or_default();
    let token_name = text.split(['<', '>']).nth(1).map(str::to_owned);
    let mut named =
        token.into_iter().chain(names.chain(token_name).map(|name| (name, Fields::new())));
    named.find_map(|(name, mut given)| {
        given.extend(params.clone());
        let capability = match catalog.resolve(&name, &given) {
            Ok(capability) => capability,
            Err(_) => catalog
                .capabilities()
                .find(|known| known.safety_stop && is_misspelling(&name, known))?,
        };
        capability.safety_stop.then_some(&**capability)
    })
}

fn is_misspelling(name: &str, capability: &Capability) -> bool {
    // A method that has other uses is no stop by its name alone.
    let method = capability.fixed.is_empty().then_some(&capability.method);
    let mut names = [&capability.name].into_iter().chain(&capability.aliases).chain(method);
    names.any(|known| edits(name, known) <= 2)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::contract::{Decoded, decode};

    #[test]
    fn a_stop_is_found_in_a_message_that_looks_like_an_envelope_or_an_error_frame() {
        let stop = r#"[{"cloud_step_id": "s", "capability": "stop_movement"}, 7]"#;
        let messages = [
            format!(r#"{{"statusCode": 200, "device_task_requests": {stop}}}"#),
            format!(r#"{{"statusCode": 200, "body": "ok", "device_task_requests": {stop}}}"#),
            format!(r#"{{"message": "ok", "device_task_request": {stop}}}"#),
            r#"{"message": "ok", "tpye": "cancel_workflow"}"#.to_owned(),
        ];
        for text in messages {
            assert!(matches!(decode(&text), Decoded::Unreadable { .. }), "{text}");
            assert!(salvage_stop(&text, &Catalog::builtin()).is_some(), "{text}");
        }
        let frame = r#"{"message": "Forbidden", "connectionId": "c", "requestId": "r"}"#;
        assert!(matches!(decode(frame), Decoded::GatewayError(_)));
    }
}

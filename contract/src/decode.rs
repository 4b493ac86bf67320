//! From a cloud message's text to its type, or to a rejection that names the field.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_path_to_error::Segment;

use super::{CloudMessage, Control, Fields, Query, ReasonCode, Rejection, limits};

/// A message, read as far as it could be.
#[derive(Debug)]
pub enum Decoded {
    /// A well-formed message.
    Message(CloudMessage),
    /// A gateway's own error frame, which gets no answer.
    GatewayError(String),
    /// Anything else, with the ids that could still be read for its receipt.
    #[allow(missing_docs)]
    Unreadable { request_id: Option<String>, workflow_id: Option<String>, rejection: Rejection },
}

/// Reads one text message from the cloud.
pub fn decode(text: &str) -> Decoded {
    let is_ours = |it: &Fields| it.contains_key("type") || it.contains_key("device_task_requests");
    let message = match parse_json(text) {
        Ok(Value::Object(error)) if error.contains_key("message") && !is_ours(&error) => {
            return Decoded::GatewayError(super::excerpt(
                error["message"].as_str().unwrap_or_default(),
                200,
            ));
        }
        Ok(message @ Value::Object(_)) => typed(message),
        Ok(_) => Err(invalid("a message is a JSON object")),
        Err(rejection) => Err(rejection),
    };
    message.map_or_else(|rejection| unreadable(text, rejection), Decoded::Message)
}

/// Skips over all else, so that even a message past the limits gets a receipt with its ids.
fn unreadable(text: &str, rejection: Rejection) -> Decoded {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Ids {
        #[serde(deserialize_with = "super::device::text_or_number")]
        request_id: Option<String>,
        #[serde(deserialize_with = "super::device::text_or_number")]
        cloud_workflow_id: Option<String>,
    }
    let ids: Ids = serde_json::from_str(text).unwrap_or_default();
    Decoded::Unreadable {
        request_id: ids.request_id,
        workflow_id: ids.cloud_workflow_id,
        rejection,
    }
}

/// Parses JSON within the limits, without its `null` fields and with `30.0` as `30`.
pub fn parse_json(text: &str) -> Result<Value, Rejection> {
    if text.len() > limits::MESSAGE_BYTES {
        let detail =
            format!("the message has {} bytes; the limit is {}", text.len(), limits::MESSAGE_BYTES);
        return Err(Rejection::new(ReasonCode::LIMIT_EXCEEDED, detail));
    }
    let mut value = serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| {
        // serde_json has no error kind for its own, higher, depth limit.
        let is_too_deep = error.to_string().starts_with("recursion limit");
        if is_too_deep { too_deep() } else { invalid(format!("not JSON: {error}")) }
    })?;
    normalise(&mut value, 0)?;
    Ok(value)
}

fn normalise(value: &mut Value, depth: usize) -> Result<(), Rejection> {
    match value {
        Value::Array(_) | Value::Object(_) if depth >= limits::JSON_DEPTH => Err(too_deep()),
        Value::Array(items) => items.iter_mut().try_for_each(|item| normalise(item, depth + 1)),
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().try_for_each(|field| normalise(field, depth + 1))
        }
        Value::Number(number) if number.is_f64() => {
            let whole = number.as_f64().filter(|it| it.fract() == 0.0 && it.abs() < 9e15);
            if let Some(whole) = whole {
                *value = (whole as i64).into();
            }
            Ok(())
        }
        _ => Ok(()),
    }
}

/// Dispatches on `type` by hand, because serde's tagged enums lose the path of a bad field.
fn typed(message: Value) -> Result<CloudMessage, Rejection> {
    let kind = match message.get("type") {
        Some(Value::String(kind)) => kind.as_str(),
        Some(_) => return Err(invalid("type: expected a string")),
        None if message.get("device_task_requests").is_some() => "device_task_requests",
        None => return Err(invalid("type: missing")),
    };
    let control = || {
        let control: Control = fields(&message)?;
        check_id("cloud_workflow_id", Some(&control.cloud_workflow_id))?;
        check_id("request_id", control.request_id.as_deref()).map(|()| control)
    };
    let query = || {
        let query: Query = fields(&message)?;
        check_id("request_id", query.request_id.as_deref()).map(|()| query)
    };
    match kind {
        "device_task_requests" => fields(&message).map(CloudMessage::DeviceTaskRequests),
        "cancel_workflow" => control()
            .or_else(|error| bare_cancel(&message).ok_or(error))
            .map(CloudMessage::CancelWorkflow),
        "pause_workflow" => control().map(CloudMessage::PauseWorkflow),
        "resume_workflow" => control().map(CloudMessage::ResumeWorkflow),
        "speaker_update" => control().map(CloudMessage::SpeakerUpdate),
        "get_context" => query().map(CloudMessage::GetContext),
        "get_status" => query().map(CloudMessage::GetStatus),
        "ack" => fields(&message).map(CloudMessage::Ack),
        other => Err(invalid(format!("type: {other:?} is not a message that the cloud can send"))),
    }
}

/// A cancel that names its workflow stops it even if a lesser field is malformed.
fn bare_cancel(message: &Value) -> Option<Control> {
    let id = |key| message.get(key)?.as_str().filter(|id| check_id(key, Some(id)).is_ok());
    let speaker = |policy| serde_json::from_value(Value::clone(policy)).unwrap_or_default();
    Some(Control {
        cloud_workflow_id: id("cloud_workflow_id")?.to_owned(),
        request_id: id("request_id").map(str::to_owned),
        speaker_policy: message.get("speaker_policy").map(speaker),
        ..Control::default()
    })
}

fn fields<T: DeserializeOwned>(message: &Value) -> Result<T, Rejection> {
    serde_path_to_error::deserialize(message).map_err(|error| {
        let path: Vec<_> = error.path().iter().collect();
        let step = match path.as_slice() {
            [Segment::Map { key }, Segment::Seq { index }, ..] => message[key][index].as_object(),
            _ => None,
        };
        let rejection = invalid(&error);
        match step.and_then(step_id) {
            Some(id) => rejection.at_step(id),
            None => rejection,
        }
    })
}

fn step_id(step: &Fields) -> Option<&str> {
    step.get("cloud_step_id").or(step.get("step_id"))?.as_str()
}

/// An id is short, printable and not empty.
pub fn check_id(field: &str, id: Option<&str>) -> Result<(), Rejection> {
    match id {
        Some(id) if id.len() > limits::ID_BYTES => {
            let detail =
                format!("{field}: has {} bytes; the limit is {}", id.len(), limits::ID_BYTES);
            Err(Rejection::new(ReasonCode::LIMIT_EXCEEDED, detail))
        }
        Some("") => Err(invalid(format!("{field}: is empty"))),
        Some(id) if id.contains(char::is_control) => {
            Err(invalid(format!("{field}: holds a control character")))
        }
        _ => Ok(()),
    }
}

fn invalid(detail: impl std::fmt::Display) -> Rejection {
    Rejection::new(ReasonCode::INVALID_MESSAGE, detail)
}

fn too_deep() -> Rejection {
    let detail = format!("the message nests deeper than {} levels", limits::JSON_DEPTH);
    Rejection::new(ReasonCode::LIMIT_EXCEEDED, detail)
}

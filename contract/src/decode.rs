//! From a cloud message's text to its type, or to a rejection that names the field.

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::spelling::{self, MESSAGE_MARKS, Shape, most_edits};
use super::{
    CloudMessage, Control, Fields, LooseObject, Query, ReasonCode, Rejection, Segment, edits,
    is_traceparent, limits,
};

/// A message, read as far as it could be.
#[derive(Debug)]
pub enum Decoded {
    /// A well-formed message.
    Message(CloudMessage),
    /// A gateway's own error frame, which gets no answer.
    GatewayError(String),
    /// Anything else, with the ids that could still be read for its receipt.
    #[allow(missing_docs)]
    Unreadable {
        request_id: Option<String>,
        workflow_id: Option<String>,
        traceparent: Option<String>,
        rejection: Rejection,
    },
}

/// Reads one text message from the cloud.
pub fn decode(text: &str) -> Decoded {
    decode_noting(text, &mut Vec::new())
}

/// The same, and notes the paths of the fields that it ignores.
pub fn decode_noting(text: &str, ignored_fields: &mut Vec<String>) -> Decoded {
    let message = match unwrapped(text) {
        Ok(error) if is_error_frame(&error) => {
            let said = error.get("message").and_then(Value::as_str).unwrap_or_default();
            return Decoded::GatewayError(super::excerpt(said, 200));
        }
        Ok(message) => respell(message, ignored_fields).and_then(dispatch),
        Err(rejection) => Err(rejection),
    };
    message.map_or_else(|rejection| unreadable(text, rejection), Decoded::Message)
}

/// A gateway's has a `message` and no `type`. A cloud's own may have the `type` `error`.
fn is_error_frame(message: &Fields) -> bool {
    // A misspelt mark counts, since an error frame is not searched for a stop.
    let is_mark =
        |given: &String| MESSAGE_MARKS.iter().any(|mark| edits(given, mark) <= most_edits(mark));
    message.get("type").is_some_and(|kind| kind == "error")
        || (message.contains_key("message") && !message.keys().any(is_mark))
}

/// A message as the schema describes it: without its envelope, and with each field's own spelling.
pub fn respelled(text: &str) -> Result<Value, Rejection> {
    respell(unwrapped(text)?, &mut Vec::new())
}

/// A Lambda response, `{"statusCode", "body"}`, is its body.
fn unwrapped(text: &str) -> Result<Fields, Rejection> {
    let object = |value| match value {
        Value::Object(fields) => Ok(fields),
        _ => Err(invalid("a message is a JSON object")),
    };
    let mut message = object(parse_json(text)?)?;
    if !message.contains_key("statusCode") || shape_of(&message).is_some() {
        return Ok(message);
    }
    match message.remove("body") {
        Some(Value::String(body)) => object(parse_json(&body)?),
        Some(body) => object(body),
        None => Err(invalid("body: missing")),
    }
}

/// `None` for an object that is no message of ours.
fn shape_of(message: &Fields) -> Option<Shape> {
    let field = |name| message.iter().find(|(given, _)| edits(given, name) == 0);
    let Some((_, kind)) = field("type") else {
        return field("device_task_requests").map(|_| Shape::Plan);
    };
    Some(match kind.as_str() {
        Some("device_task_requests") => Shape::Plan,
        Some("cancel_workflow" | "pause_workflow" | "resume_workflow" | "speaker_update") => {
            Shape::Control
        }
        Some("configure") => Shape::Configure,
        Some("rotate_token") => Shape::RotateToken,
        Some("get_recording") => Shape::RecordingQuery,
        _ => Shape::Query,
    })
}

fn respell(mut message: Fields, ignored_fields: &mut Vec<String>) -> Result<Value, Rejection> {
    if let Some(shape) = shape_of(&message) {
        spelling::respell(&mut message, shape, "", ignored_fields)?;
    }
    Ok(message.into())
}

/// Even a message past the limits gets a receipt with its ids.
fn unreadable(text: &str, rejection: Rejection) -> Decoded {
    let message = LooseObject::message(text);
    let id = |name| message.as_ref()?.id(name);
    Decoded::Unreadable {
        request_id: id("request_id"),
        workflow_id: id("cloud_workflow_id"),
        traceparent: id("traceparent").filter(|text| is_traceparent(text)),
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
    let text = text.trim_start_matches('\u{feff}');
    let mut value = serde_json::from_str(text).map_err(|error| {
        // serde_json has no error kind for its own, higher, depth limit.
        let is_too_deep = error.to_string().starts_with("recursion limit");
        if is_too_deep { too_deep() } else { not_json(text, &error) }
    })?;
    normalise(&mut value, 0)?;
    Ok(value)
}

/// serde_json counts columns in bytes, and an editor counts letters.
fn not_json(text: &str, error: &serde_json::Error) -> Rejection {
    let line = text.split('\n').nth(error.line().saturating_sub(1)).unwrap_or_default();
    let column = line.char_indices().take_while(|(at, _)| *at < error.column()).count();
    let said = error.to_string();
    invalid(format_args!("not JSON: {}{column}", said.trim_end_matches(char::is_numeric)))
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
fn dispatch(message: Value) -> Result<CloudMessage, Rejection> {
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
        check_id("cloud_workflow_id", query.cloud_workflow_id.as_deref())?;
        check_id("request_id", query.request_id.as_deref()).map(|()| query)
    };
    let check_request_id = || check_id("request_id", message["request_id"].as_str());
    match kind {
        "device_task_requests" => fields(&message).map(CloudMessage::DeviceTaskRequests),
        "cancel_workflow" => control().map(CloudMessage::CancelWorkflow),
        "pause_workflow" => control().map(CloudMessage::PauseWorkflow),
        "resume_workflow" => control().map(CloudMessage::ResumeWorkflow),
        "speaker_update" => control().map(CloudMessage::SpeakerUpdate),
        "get_context" => query().map(CloudMessage::GetContext),
        "get_status" => query().map(CloudMessage::GetStatus),
        "ack" => fields(&message).map(CloudMessage::Ack),
        "configure" => {
            check_request_id().and_then(|()| fields(&message)).map(CloudMessage::Configure)
        }
        // Serde's own message would quote the value.
        "rotate_token" if !message["token"].is_string() => Err(invalid("token: expected a string")),
        "rotate_token" => {
            check_request_id().and_then(|()| fields(&message)).map(CloudMessage::RotateToken)
        }
        "get_recording" => {
            check_request_id().and_then(|()| fields(&message)).map(CloudMessage::GetRecording)
        }
        "reply" => Err(invalid("type: a reply comes only on the link, and holds no other reply")),
        other => Err(invalid(format!("type: {other:?} is not a message that the cloud can send"))),
    }
}

fn fields<T: DeserializeOwned>(message: &Value) -> Result<T, Rejection> {
    super::typed(message).map_err(|error| {
        let step = match error.path.as_slice() {
            [Segment::Key(key), Segment::Index(index), ..] => message[key][index].as_object(),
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

//! The TaskManager port, for a program that brings its own transport, such as Binder.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde_json::Value;
use tokio::sync::mpsc::{self, error::TrySendError};

use crate::catalog::Catalog;
use crate::clock;
use crate::contract::{CallArgs, limits, mask_private_fields, mended};
use crate::dialect::{DeviceMessage, WireCall};

const UNREADABLE_BYTES: usize = 2048;
/// Inputs that may wait for the bridge before their sender has to.
const QUEUE: usize = 128;
/// Enough for a full-sized `listTasks`. A line of tiny objects would otherwise take 80 MB.
const PARSED_BYTES: usize = 12 * 1024 * 1024;

/// Carries calls to DeviceAgent, for one connection.
pub trait TaskManager: Send {
    /// Starts a call, and never blocks. Its outcome goes to the [`DeviceConnection`].
    fn call(&self, call: Call);
}

/// One call to DeviceAgent.
#[derive(Clone, Debug)]
pub struct Call {
    /// What its reply must name.
    pub id: u64,
    /// A stop, which must not queue behind other calls.
    pub is_stop: bool,
    /// It cancels a task. If it hangs, the stop method that follows must not wait for it.
    pub is_cancel: bool,
    pub(super) wire: WireCall,
    pub(super) withdrawn: Arc<AtomicBool>,
    /// A submission that is still unsent by then would move the robot long after it was asked.
    expires_ms: Option<u64>,
}

impl Call {
    pub(super) fn new(
        id: u64,
        args: &CallArgs,
        is_stop: bool,
        timeout_ms: u64,
        catalog: &Catalog,
    ) -> Self {
        let expires = args.submission().is_some() && !is_stop;
        let expires_ms = expires.then(|| clock::boot_ms() + timeout_ms);
        let is_cancel =
            matches!(args, CallArgs::CancelTask { .. } | CallArgs::CancelWorkflow { .. });
        Self {
            id,
            is_stop,
            is_cancel,
            wire: catalog.write_call(args),
            withdrawn: Arc::default(),
            expires_ms,
        }
    }

    /// The call's name in DeviceAgent's dialect. `registerListener` asks the transport to have events
    /// sent anew, since they seem lost; it may refuse.
    pub fn name(&self) -> &str {
        &self.wire.name
    }

    /// Its arguments, as a JSON object.
    pub fn args_json(&self) -> String {
        serde_json::to_string(&self.wire.args).unwrap_or_default()
    }

    /// To be asked just before sending. If true, do not send the call, and reply
    /// `{"error":{"reason_code":"WITHDRAWN"}}`.
    pub fn is_withdrawn(&self) -> bool {
        self.withdrawn.load(Ordering::SeqCst)
            || self.expires_ms.is_some_and(|at| clock::boot_ms() >= at)
    }
}

/// What a transport hears.
#[derive(Debug)]
pub enum Heard {
    Message(DeviceMessage),
    /// With its beginning, for a recording.
    Unreadable(String),
    ReplyLost(u64),
}

impl Heard {
    pub(super) fn unreadable(message: &[u8]) -> Self {
        let beginning = String::from_utf8_lossy(&message[..message.len().min(UNREADABLE_BYTES)]);
        Self::Unreadable(mask_private_fields(beginning.trim_end()))
    }
}

/// Where a [`TaskManager`] delivers what DeviceAgent says. Dropping it means disconnected.
///
/// Use it from threads outside the async runtime: a method blocks while the bridge is behind.
pub struct DeviceConnection(Mutex<Option<mpsc::Sender<Heard>>>);

impl DeviceConnection {
    pub(crate) fn new() -> (Self, mpsc::Receiver<Heard>) {
        let (sender, receiver) = mpsc::channel(QUEUE);
        (Self(Mutex::new(Some(sender))), receiver)
    }

    /// The answer to a call: `{"ok": …}` or `{"error": {"reason_code": …}}`, unless the dialect
    /// says otherwise.
    pub fn reply(&self, id: u64, json: &str) {
        match parse(json.as_bytes()) {
            Some(body) => self.deliver(Heard::Message(DeviceMessage::Reply { id, body })),
            None => {
                self.deliver(Heard::unreadable(json.as_bytes()));
                self.reply_lost(id);
            }
        }
    }

    /// The call has no answer, and may or may not have run.
    pub fn reply_lost(&self, id: u64) {
        self.deliver(Heard::ReplyLost(id));
    }

    /// A task's event: `{"eventName": …}`.
    pub fn event(&self, json: &str) {
        self.deliver_parsed(json, DeviceMessage::Event);
    }

    /// The planning context, after a change.
    pub fn context(&self, json: &str) {
        self.deliver_parsed(json, DeviceMessage::Context);
    }

    /// Ends the connection. What was delivered before still counts; nothing after it does.
    pub fn close(&self) {
        self.sender().take();
    }

    fn deliver_parsed(&self, json: &str, message: fn(Value) -> DeviceMessage) {
        let object = parse(json.as_bytes()).filter(Value::is_object);
        self.deliver(
            object.map(message).map_or_else(|| Heard::unreadable(json.as_bytes()), Heard::Message),
        );
    }

    fn deliver(&self, heard: Heard) {
        let Some(sender) = self.sender().clone() else { return };
        if let Err(TrySendError::Full(heard)) = sender.try_send(heard) {
            // It fails only once the bridge has left this connection.
            let _ = sender.blocking_send(heard);
        }
    }

    fn sender(&self) -> MutexGuard<'_, Option<mpsc::Sender<Heard>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(super) fn parse(json: &[u8]) -> Option<Value> {
    if json.len() > limits::DEVICE_MESSAGE_BYTES || parsed_size(json) > PARSED_BYTES {
        log::debug!("a message from DeviceAgent is too large");
        return None;
    }
    // The error's text may quote what was said in the home, so only its place is logged.
    let note = |error: &serde_json::Error| {
        log::debug!("a message from DeviceAgent is unreadable at column {}", error.column());
    };
    let mend = || serde_json::from_str(&mended(str::from_utf8(json).ok()?)).ok();
    serde_json::from_slice(json).inspect_err(note).ok().or_else(mend)
}

/// About how much memory the text takes as a `serde_json::Value`.
fn parsed_size(json: &[u8]) -> usize {
    let sizes = json.iter().map(|byte| match byte {
        b'{' => 640,
        b'[' => 128,
        b',' => 64,
        _ => 1,
    });
    sizes.sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_task_list_is_read_and_a_heap_of_tiny_objects_is_not() {
        let list_of = |item: &str| {
            let items = vec![item; (limits::DEVICE_MESSAGE_BYTES - 32) / (item.len() + 1)];
            parse(format!(r#"{{"ok":{{"tasks":[{}]}}}}"#, items.join(",")).as_bytes())
        };
        let task = r#"{"task_id":"1","request_id":"r","cloud_workflow_id":"w","cloud_step_id":"s",
            "taskMethod":"setMoveTo","state":"COMPLETED","result":{"outcome":"arrived"}}"#;
        assert!(list_of(task).is_some());
        assert!(list_of(r#"{"a":0}"#).is_none());
    }

    #[test]
    fn a_submission_is_withdrawn_at_its_time_out_unless_it_is_a_stop() {
        let call = |is_stop, ms| {
            Call::new(1, &CallArgs::SubmitTask(Box::default()), is_stop, ms, &Catalog::builtin())
        };
        assert!(call(false, 0).is_withdrawn());
        assert!(!call(false, 3_600_000).is_withdrawn());
        assert!(!call(true, 0).is_withdrawn());
    }
}

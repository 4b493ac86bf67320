//! What must hold for any input at all. Each function panics if it does not.

use std::io;

use a1_bridge::contract::{CallArgs, Fields, ReasonCode, Receipt, ReceiptStatus, Upstream, limits};
use a1_bridge::recording::Recorder;
use a1_bridge::runner::{Boot, CloudIntentWorkflowRunner, Config, Input, Now, Output, Turn};
use a1_bridge::store::MemoryStorage;
use a1_bridge::voice::Voice;
use a1_bridge::{Catalog, DeviceMessage, parse_token};
#[cfg(feature = "libfuzzer")]
pub use libfuzzer_sys::fuzz_target;
use serde_json::{Value, json};

/// A token in its most explicit spelling.
pub fn write_token(name: &str, arguments: &Fields) -> String {
    fn quoted(value: &Value) -> String {
        match value {
            Value::Array(items) => {
                format!("[{}]", items.iter().map(quoted).collect::<Vec<_>>().join(", "))
            }
            text => {
                format!("\"{}\"", text.as_str().unwrap().replace('\\', "\\\\").replace('"', "\\\""))
            }
        }
    }
    let arguments: Vec<_> =
        arguments.iter().map(|(key, value)| format!("{key}={}", quoted(value))).collect();
    format!("<{name}>({})<sk_end>", arguments.join(", "))
}

/// A token that parses means the same when it is written out again.
pub fn check_token(text: &str) {
    if let Ok(token) = parse_token(text) {
        assert_eq!(parse_token(&write_token(&token.name, &token.arguments)), Ok(token));
    }
}

/// Each line is given to a runner twice, as a cloud message and as DeviceAgent's. Whatever goes
/// out is well-formed and within the limit, a rejected or repeated plan submits nothing but a stop, and what
/// was stored opens again. Timers then fire, and the run is written as a recording.
pub fn check_message(text: &str) {
    let mut bench = Bench::open(MemoryStorage::default());
    for line in text.lines().take(8) {
        for is_repeat in [false, true] {
            let (receipts, calls) = bench.settle(vec![Input::CloudText(line.to_owned())]);
            // A reply has any number of commands, and each gets a receipt.
            if line.contains("reply") {
                continue;
            }
            assert!(receipts.len() <= 1, "one message, one receipt");
            let status = receipts.first().map(|it| (it.status, it.stop_applied));
            if is_repeat || !matches!(status, None | Some((ReceiptStatus::Accepted, _) | (_, true)))
            {
                assert!(calls.iter().all(|call| call.submission().is_none()));
            }
        }
        if let Some(message) = line.parse().ok().and_then(DeviceMessage::from_line) {
            bench.settle(vec![Input::Device(message)]);
        }
    }
    for _ in 0..TIMERS {
        let Some(at) = bench.runner.deadline() else { break };
        let waited_ms = at.saturating_sub(bench.now.boot_ms);
        bench.now.boot_ms += waited_ms;
        bench.now.wall_ms += waited_ms;
        bench.settle(Vec::new());
    }
    bench.recorder.recording(&bench.runner, None, 0).write_to(&mut io::sink()).unwrap();
    Bench::open(bench.storage);
}

/// The calls that the last of these messages leads to at once, on a robot whose tasks never end.
pub fn calls_after(messages: &[Value]) -> Vec<CallArgs> {
    let mut bench = Bench::open(MemoryStorage::default());
    let settle = |message: &Value| bench.settle(vec![Input::CloudText(message.to_string())]).1;
    messages.iter().map(settle).fold(Vec::new(), |_, calls| calls)
}

const NOW: Now = Now { boot_ms: 1_000, wall_ms: 1_800_000_000_000 };

/// How many of the runner's deadlines pass after the last message.
const TIMERS: usize = 8;

struct Bench {
    now: Now,
    runner: CloudIntentWorkflowRunner,
    voice: Voice,
    recorder: Recorder,
    storage: MemoryStorage,
}

impl Bench {
    fn open(storage: MemoryStorage) -> Self {
        let runner = CloudIntentWorkflowRunner::open(
            Config::default(),
            Catalog::builtin(),
            Boot::default(),
            NOW,
            &storage,
        )
        .unwrap();
        let voice = Voice::new(&Config::default(), Catalog::builtin(), 0);
        let mut bench = Self { now: NOW, runner, voice, recorder: Recorder::default(), storage };
        bench.settle(vec![Input::DeviceConnected, Input::CloudConnected]);
        bench
    }

    /// Runs until nothing is due. Gives the receipts and the calls.
    fn settle(&mut self, mut inputs: Vec<Input>) -> (Vec<Receipt>, Vec<CallArgs>) {
        let (mut receipts, mut calls) = (Vec::new(), Vec::new());
        loop {
            let turn = Turn::new(self.now, std::mem::take(&mut inputs));
            let recorder = Some(&mut self.recorder);
            for output in self.voice.turn(&mut self.runner, recorder, turn, &self.storage) {
                match output {
                    Output::Call(call) => {
                        let ok = json!({"task_id": call.id, "tasks": [], "battery": {"percent": 50}, "map": {"rooms": [{"id": 2, "name": "거실"}, {"id": 6, "name": "안방"}]}});
                        let body = json!({"ok": ok});
                        inputs.push(Input::Device(DeviceMessage::Reply { id: call.id.0, body }));
                        calls.push(call.args);
                    }
                    Output::Commit(batch) => {
                        self.storage.apply(&batch);
                        inputs.push(Input::Committed(Ok(())));
                    }
                    Output::Upstream(message) => receipts.extend(checked_receipt(&message.text)),
                    _ => {}
                }
            }
            if inputs.is_empty() {
                return (receipts, calls);
            }
        }
    }
}

/// Checks any message for the cloud, and gives it if it is a receipt.
fn checked_receipt(text: &str) -> Option<Receipt> {
    assert!(text.len() <= limits::MESSAGE_BYTES);
    let Upstream::Receipt(receipt) = serde_json::from_str(text).unwrap() else { return None };
    let is_explained =
        receipt.reason_code.as_ref().is_some_and(|it| ReasonCode::REJECTIONS.contains(it));
    assert_eq!(is_explained, receipt.status == ReceiptStatus::Rejected);
    Some(*receipt)
}

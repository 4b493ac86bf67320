//! What must hold for any input at all. Each function panics if it does not.

use a1_bridge::contract::{DeviceLine, Fields, ReasonCode, ReceiptStatus, Upstream, limits};
use a1_bridge::runner::{Boot, CloudIntentWorkflowRunner, Config, Now};
use a1_bridge::store::MemoryStorage;
use a1_bridge::{Catalog, parse_token};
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
/// out is well-formed and within the limit, a rejected or repeated plan submits nothing, and what
/// was stored opens again.
pub fn check_message(text: &str) {
    let mut bench = Bench::open(MemoryStorage::default());
    for line in text.lines().take(8) {
        for is_repeat in [false, true] {
            bench.runner.handle_cloud_text(line, NOW, &bench.storage);
            let (receipts, submissions) = bench.settle();
            assert!(receipts.len() <= 1, "one message, one receipt");
            if is_repeat || receipts.first().is_some_and(|it| *it != ReceiptStatus::Accepted) {
                assert_eq!(submissions, 0);
            }
        }
        if let Ok(line) = serde_json::from_str(line) {
            bench.runner.handle_device_line(line, NOW);
            bench.settle();
        }
    }
    Bench::open(bench.storage);
}

const NOW: Now = Now { boot_ms: 1_000, wall_ms: 1_800_000_000_000 };

struct Bench {
    runner: CloudIntentWorkflowRunner,
    storage: MemoryStorage,
}

impl Bench {
    fn open(storage: MemoryStorage) -> Self {
        let mut runner = CloudIntentWorkflowRunner::open(
            Config::default(),
            Catalog::builtin(),
            Boot::default(),
            NOW,
            &storage,
        )
        .unwrap();
        runner.handle_device_connected(NOW);
        runner.handle_cloud_connected(NOW);
        let mut bench = Self { runner, storage };
        bench.settle();
        bench
    }

    /// Runs until nothing is due. Gives the receipts, and how many tasks were submitted.
    fn settle(&mut self) -> (Vec<ReceiptStatus>, usize) {
        let (mut receipts, mut submissions, mut is_active) = (Vec::new(), 0, true);
        while std::mem::take(&mut is_active) {
            self.runner.advance(NOW, &self.storage);
            while let Some(call) = self.runner.poll_call() {
                submissions += usize::from(call.args.submission().is_some());
                let ok = json!({"task_id": call.id, "tasks": [], "battery": {"percent": 50}, "map": {"rooms": [{"id": 2, "name": "거실"}, {"id": 6, "name": "안방"}]}});
                self.runner.handle_device_line(
                    DeviceLine { id: Some(call.id), ok: Some(ok), ..DeviceLine::default() },
                    NOW,
                );
                is_active = true;
            }
            if let Some(batch) = self.runner.poll_commit() {
                self.storage.apply(&batch);
                self.runner.handle_commit(Ok(()), NOW);
                is_active = true;
            }
            while let Some(message) = self.runner.poll_upstream(NOW, &self.storage) {
                assert!(message.text.len() <= limits::MESSAGE_BYTES);
                if let Upstream::Receipt(receipt) = serde_json::from_str(&message.text).unwrap() {
                    let is_explained =
                        receipt.reason_code.is_some_and(|it| ReasonCode::REJECTIONS.contains(&it));
                    assert_eq!(is_explained, receipt.status == ReceiptStatus::Rejected);
                    receipts.push(receipt.status);
                }
            }
        }
        (receipts, submissions)
    }
}

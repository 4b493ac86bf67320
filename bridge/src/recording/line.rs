//! A recording's lines. `docs/recordings.md` describes the format.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::contract::{ReasonCode, mask_command};
use crate::runner::{Input, Now, Output};
use crate::store::{StoreError, Text};

/// The format that this release writes.
pub const FORMAT: u32 = 1;

/// One line. A `Turn` is followed by its inputs, its reads and its outputs.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Line<'a> {
    /// The first line.
    Recording(Header),
    /// The whole runner, from which the following turns go on.
    #[serde(borrow)]
    State(&'a RawValue),
    /// A turn was too large to keep, so those up to the next state cannot be played.
    Gap {
        /// Its size.
        bytes: usize,
    },
    /// A turn begins.
    #[allow(missing_docs)]
    Turn { now: Now, link_room: usize },
    /// Something that happened.
    Input(Cow<'a, Input>),
    /// What the store answered.
    Read(Read),
    /// Something that the runner did.
    Output(&'a RawValue),
    /// The last line, without which the file was cut short.
    End {},
}

/// Where a recording comes from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Header {
    /// Its [`FORMAT`].
    pub format: u32,
    /// The robot.
    pub device_id: String,
    /// The release that recorded it.
    pub bridge_version: String,
    /// On the robot's wall clock.
    pub saved_at_ms: u64,
    /// The workflow that failed or was held; absent if it was saved on request.
    pub cloud_workflow_id: Option<String>,
    /// Why that workflow did.
    pub reason_code: Option<ReasonCode>,
    /// The robot's site catalog, if it has one.
    pub site_catalogs: Vec<String>,
}

/// A question to the store, and its answer.
#[derive(Serialize, Deserialize)]
pub struct Read {
    /// The key, or the first of a range.
    pub key: Text,
    /// For a range: its end, and the most records that were wanted.
    pub range: Option<(Text, usize)>,
    /// Keys and their values. A value is absent if the runner has written it since the last state.
    pub found: Result<Vec<(Text, Option<Text>)>, StoreError>,
}

impl Line<'_> {
    pub(super) fn write(&self, out: &mut Vec<u8>) {
        // Every key is a string, so this cannot fail.
        let _ = serde_json::to_writer(&mut *out, self);
        out.push(b'\n');
    }
}

pub(super) fn write_input(input: &Input, out: &mut Vec<u8>) {
    let masked = match input {
        Input::CloudText(text) => Input::CloudText(mask_command(text)),
        Input::HandOver { ticket, text } => {
            Input::HandOver { ticket: *ticket, text: mask_command(text) }
        }
        Input::Reply { number, commands, validity } => Input::Reply {
            number: *number,
            commands: commands.iter().map(|text| mask_command(text)).collect(),
            validity: *validity,
        },
        other => return Line::Input(Cow::Borrowed(other)).write(out),
    };
    Line::Input(Cow::Owned(masked)).write(out);
}

/// Writes a turn's outputs as a recording has them, and then the runner's deadline if that is news.
pub fn write_outputs(outputs: &[Output], deadline: Option<Option<u64>>, out: &mut Vec<u8>) {
    let mut write = |name: &str, json: &str| {
        for part in [r#"{"output":{""#, name, "\":", json, "}}\n"] {
            out.extend_from_slice(part.as_bytes());
        }
    };
    for output in outputs {
        match output {
            Output::Withdraw(id) => write("withdraw", &id.to_string()),
            Output::Call(call) => write("call", &to_json(call)),
            // The records are left out: a later release may store the same facts in another form.
            Output::Commit(batch) if batch.sync => write("commit", r#""synced""#),
            Output::Commit(_) => write("commit", r#""unsynced""#),
            Output::Upstream(message) => write("send", &message.text),
            Output::HandOverReceipt { receipt, .. } | Output::ReplyReceipt { receipt, .. } => {
                write("receipt", &to_json(receipt));
            }
            Output::Announce(event) => write("event", event),
            Output::Description { context, .. } => write("description", &to_json(context)),
        }
    }
    if let Some(at) = deadline {
        write("wake_at", &to_json(&at));
    }
}

fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default()
}

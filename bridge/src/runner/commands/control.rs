//! What cancel, pause, resume and a speaker update have in common.

use serde_json::json;

use super::Situation;
use crate::admission::{Speaker, check_order};
use crate::contract::{Control, ReasonCode, Rejection};
use crate::digest::digest;
use crate::runner::model::{Change, CommandKind, CommandNote, Edit, Workflow};
use crate::runner::rules::authority;
use crate::time::WallMs;

pub fn note(kind: CommandKind, control: &Control, situation: &Situation<'_>) -> CommandNote {
    // A command with neither an id nor a time cannot be told from a new one like it.
    let is_identifiable = control.request_id.is_some() || control.issued_at_ms.is_some();
    let identity = json!([kind as u8, control.request_id, control.issued_at_ms]);
    let digest = is_identifiable.then(|| digest(&identity));
    CommandNote {
        kind,
        digest,
        issued_at: situation.env.clock.stamp(control.issued_at_ms.map(WallMs)),
    }
}

pub fn speaker(control: &Control) -> Speaker {
    Speaker::new(control.speaker_policy.as_ref(), None)
}

/// The command has not been overtaken, which a stop never is, and its speaker has the right to it.
pub fn check(
    note: &CommandNote,
    control: &Control,
    workflow: &Workflow,
    situation: &Situation<'_>,
) -> Result<(), Rejection> {
    if !note.kind.is_stop() {
        let newest = workflow.head().commands.newest(note.kind);
        check_order(note.issued_at, situation.env.clock.unless_ahead(newest))?;
    }
    authority::check_command(note.kind, &speaker(control), workflow, &situation.env.catalog)
}

pub fn edits<const N: usize>(situation: &Situation<'_>, edits: [Edit; N]) -> Vec<Change> {
    edits.into_iter().map(|edit| Change::Edit(situation.name.clone(), edit)).collect()
}

pub fn unknown_workflow() -> Rejection {
    Rejection::new(ReasonCode::UNKNOWN_WORKFLOW, "cloud_workflow_id: no such workflow")
}

pub fn workflow_closed() -> Rejection {
    Rejection::new(ReasonCode::WORKFLOW_CLOSED, "cloud_workflow_id: that workflow has ended")
}

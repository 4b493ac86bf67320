//! `speaker_update`. It takes effect once it is stored.

use super::{Decision, Situation, control};
use crate::contract::{Control, Rejection};
use crate::runner::model::{CommandKind, Edit};

pub fn decide(command: &Control, situation: &Situation<'_>) -> Result<Decision, Rejection> {
    let note = control::note(CommandKind::SpeakerUpdate, command);
    let workflow = situation.workflow.ok_or_else(control::unknown_workflow)?;
    if workflow.head().commands.has(&note) {
        return Ok(Decision::duplicate());
    }
    if !workflow.is_open() {
        return Err(control::workflow_closed());
    }
    control::check(&note, command, workflow, situation)?;
    situation.env.writes.require_storage()?;
    let update = Edit::SetSpeaker(control::speaker(command));
    Ok(Decision::accepted(Vec::new(), control::edits(situation, [update, Edit::NoteCommand(note)])))
}

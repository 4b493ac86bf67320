//! `speaker_update`. One that bars steps takes effect at once, and any other once it is stored.

use super::{Decision, Situation, control};
use crate::contract::{Control, Rejection};
use crate::runner::model::{CommandKind, Edit};

pub fn decide(command: &Control, situation: &Situation<'_>) -> Result<Decision, Rejection> {
    let note = control::note(CommandKind::SpeakerUpdate, command, situation);
    let workflow = situation.workflow.ok_or_else(control::unknown_workflow)?;
    if workflow.head().commands.has(&note) {
        return Ok(Decision::duplicate());
    }
    if !workflow.is_open() {
        return Err(control::workflow_closed());
    }
    control::check(&note, command, workflow, situation)?;
    let speaker = control::speaker(command);
    let is_barred = !speaker.passes_gate(situation.env.config.require_speaker_policy);
    let update = control::edits(situation, [Edit::SetSpeaker { speaker, note }]);
    if is_barred {
        return Ok(Decision::accepted(update, Vec::new()));
    }
    situation.env.writes.require_storage()?;
    Ok(Decision::accepted(Vec::new(), update))
}

//! `resume_workflow`. It takes effect once it is stored.

use super::{Decision, Situation, control};
use crate::contract::{Control, Rejection};
use crate::runner::model::{CommandKind, Edit, Suspension, left_running};

pub fn decide(command: &Control, situation: &Situation<'_>) -> Result<Decision, Rejection> {
    let note = control::note(CommandKind::Resume, command, situation);
    let workflow = situation.workflow.ok_or_else(control::unknown_workflow)?;
    if workflow.head().commands.has(&note) {
        return Ok(Decision::duplicate());
    }
    let has_activity = workflow.is_closed() && left_running(workflow).next().is_some();
    if !workflow.is_open() && !has_activity {
        return Err(control::workflow_closed());
    }
    control::check(&note, command, workflow, situation)?;
    let is_suspended = workflow.any(|step| step.suspension == Suspension::Suspended);
    let is_waiting = is_suspended || workflow.is_paused() || workflow.hold_reason().is_some();
    if !is_waiting && (has_activity || note.digest.is_none()) {
        return Ok(Decision::duplicate());
    }
    situation.env.writes.require_storage()?;
    let resume = Edit::Resume { at: situation.env.clock.now };
    Ok(Decision::accepted(Vec::new(), control::edits(situation, [resume, Edit::NoteCommand(note)])))
}

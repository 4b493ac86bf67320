//! `pause_workflow`. All of it is applied at once.

use super::{Decision, Situation, control};
use crate::contract::{Control, Rejection};
use crate::runner::model::{BodyCommand, Change, CommandKind, Edit, Ending, Reason, WorkflowPhase};

pub fn decide(command: &Control, situation: &Situation<'_>) -> Result<Decision, Rejection> {
    let note = control::note(CommandKind::Pause, command);
    let now = situation.env.clock.now;
    let Some(workflow) = situation.workflow else {
        // The plan that this pause overtook must not set off after it.
        let mark = note.issued_at.map(|issued_at| BodyCommand { issued_at, came_at: now });
        let at_once = mark.map(Change::NoteBodyCommand).into_iter().collect();
        return Ok(Decision { at_once, ..Decision::unchanged(Err(control::unknown_workflow())) });
    };
    if workflow.head().commands.has(&note) {
        return Ok(Decision::duplicate());
    }
    let at_once = match workflow.phase() {
        WorkflowPhase::Open(_) => control::edits(situation, [Edit::Pause { at: now, note }]),
        // Compensation cannot be resumed, so a pause ends it.
        WorkflowPhase::Ending(Ending { compensate: true, .. }) => {
            let cancel = Edit::Cancel { reason: Reason::CancelledByCloud, compensate: false };
            control::edits(situation, [cancel, Edit::NoteCommand(note)])
        }
        WorkflowPhase::Ending(_) | WorkflowPhase::Closed(_) => {
            return Err(control::workflow_closed());
        }
    };
    control::check(&note, command, workflow, situation)?;
    if workflow.is_paused() && note.digest.is_none() {
        return Ok(Decision::duplicate());
    }
    Ok(Decision::accepted(at_once, Vec::new()))
}

//! `pause_workflow`. All of it is applied at once.

use super::{Decision, Situation, control};
use crate::contract::{Control, Rejection};
use crate::runner::model::{
    Change, CommandKind, EarlyPause, Edit, Ending, Reason, WorkflowPhase, left_running,
};

pub fn decide(command: &Control, situation: &Situation<'_>) -> Result<Decision, Rejection> {
    let note = control::note(CommandKind::Pause, command, situation);
    let now = situation.env.clock.now;
    let Some(workflow) = situation.workflow else {
        // The plan that this pause overtook must not set off after it.
        let mark = note
            .issued_at
            .map(|issued_at| EarlyPause { workflow_id: situation.name.id.clone(), issued_at });
        let at_once = mark.map(Change::NoteEarlyPause).into_iter().collect();
        return Ok(Decision { at_once, ..Decision::unchanged(Err(control::unknown_workflow())) });
    };
    if workflow.head().commands.has(&note) {
        return Ok(Decision::duplicate());
    }
    let pause = || control::edits(situation, [Edit::Pause { at: now, note }]);
    let at_once = match workflow.phase() {
        WorkflowPhase::Open(_) => pause(),
        WorkflowPhase::Closed(_) if left_running(workflow).next().is_some() => pause(),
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

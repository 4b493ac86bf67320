//! `cancel_workflow`. All of it is applied at once.

use super::{Decision, Situation, control};
use crate::contract::{Control, Rejection};
use crate::runner::model::{
    Claim, CommandKind, Edit, Ending, Outcome, Reason, WorkflowPhase, left_running,
};

pub fn decide(command: &Control, situation: &Situation<'_>) -> Result<Decision, Rejection> {
    let note = control::note(CommandKind::Cancel, command, situation);
    let accept = |edit| {
        Decision::accepted(control::edits(situation, [edit, Edit::NoteCommand(note)]), Vec::new())
    };
    let cancel = |compensate| Edit::Cancel { reason: Reason::CancelledByCloud, compensate };
    // A cancel that has overtaken its plan closes the id, so that the plan cannot run after it.
    let Some(workflow) = situation.workflow else { return Ok(accept(cancel(command.compensate))) };
    if workflow.head().commands.has(&note) {
        return Ok(Decision::duplicate());
    }
    let edit = match workflow.phase() {
        WorkflowPhase::Open(_) => cancel(command.compensate),
        WorkflowPhase::Ending(Ending { compensate: true, .. }) if command.compensate => {
            return Ok(Decision::duplicate());
        }
        WorkflowPhase::Ending(Ending { compensate: true, .. }) => cancel(false),
        // Nothing is left to stop, but an extension that the cancel overtook must not run.
        WorkflowPhase::Closed(Outcome::Completed) if workflow.body().claim == Claim::None => {
            Edit::CloseId
        }
        WorkflowPhase::Closed(Outcome::Completed) => cancel(false),
        _ if left_running(workflow).next().is_some() => cancel(false),
        WorkflowPhase::Closed(Outcome::Failed) => return Err(control::workflow_closed()),
        WorkflowPhase::Ending(_) | WorkflowPhase::Closed(Outcome::Cancelled) => {
            return Ok(Decision::duplicate());
        }
    };
    control::check(&note, command, workflow, situation)?;
    Ok(accept(edit))
}

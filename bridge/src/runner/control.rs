//! Cancel, pause, resume and speaker updates.

use serde_json::json;

use super::CloudIntentWorkflowRunner;
use super::admit::Verdict;
use super::judge::refuse_if;
use super::lookup::Found;
use super::state::{Ending, Head, Outcome, Phase, Step, Workflow};
use super::uplink::Undo;
use crate::admission::Speaker;
use crate::contract::{Control, ReasonCode, ReceiptStatus, Rejection};
use crate::digest::digest;
use crate::store::Storage;

const REMEMBERED_COMMANDS: usize = 32;
const DUPLICATE: Verdict = Ok((ReceiptStatus::Duplicate, Undo::Stands));

#[derive(Clone, Copy, PartialEq)]
pub enum Command {
    Cancel,
    Pause,
    Resume,
    SpeakerUpdate,
}

impl CloudIntentWorkflowRunner {
    pub(super) fn control(
        &mut self,
        command: Command,
        control: &Control,
        storage: &dyn Storage,
    ) -> Verdict {
        let id = &control.cloud_workflow_id;
        let is_stop = matches!(command, Command::Cancel | Command::Pause);
        let speaker = Speaker::new(control.speaker_policy.as_ref(), None);
        // A command with neither an id nor a time cannot be told from a new one like it.
        let is_identifiable = control.request_id.is_some() || control.issued_at_ms.is_some();
        let identity = is_identifiable
            .then(|| digest(&json!([command as u8, control.request_id, control.issued_at_ms])));

        let found = self.find(id, command == Command::Cancel, storage)?;
        if command == Command::Pause && matches!(found, Found::Unknown) {
            // The plan that this pause overtook must not set off after it.
            self.env.note_body_command(control.issued_at_ms);
        }
        match self.view(&found) {
            Some(workflow) if identity.is_some_and(|it| workflow.head().commands.contains(&it)) => {
                return Ok((
                    ReceiptStatus::Duplicate,
                    if is_stop { Undo::Stands } else { Undo::Repeat },
                ));
            }
            Some(workflow) => {
                if !self.judge_control(command, control, &speaker, workflow)? {
                    return DUPLICATE;
                }
            }
            None => refuse_if(
                command != Command::Cancel,
                ReasonCode::UNKNOWN_WORKFLOW,
                "cloud_workflow_id: no such workflow",
            )?,
        }
        if !is_stop {
            self.env.require_storage()?;
        }
        let is_live = !matches!(found, Found::Remembered(_));
        let at = self.make_live(id, found);
        let (env, workflow) = (&mut self.env, &mut self.workflows[at]);
        let before = Box::new(workflow.head().clone());
        let is_changed = !is_already_so(command, &before);
        note(workflow.edit_head(), command, control, identity);
        let undo = match command {
            Command::Cancel
                if before.phase == Phase::Closed(Outcome::Completed)
                    && !(is_live && workflow.body_use().leaves_running) =>
            {
                // Nothing to stop, but an extension that the cancel overtook must not run.
                workflow.edit_head().phase = Phase::Closed(Outcome::Cancelled);
                Undo::Stands
            }
            Command::Cancel => {
                env.end(
                    workflow,
                    Outcome::Cancelled,
                    ReasonCode::CANCELLED_BY_CLOUD,
                    control.compensate && workflow.is_open(),
                );
                Undo::Stands
            }
            Command::Pause if !workflow.is_open() => {
                env.cancel(workflow, ReasonCode::CANCELLED_BY_CLOUD);
                Undo::Stands
            }
            Command::Pause => {
                workflow.edit_head().paused_at.get_or_insert(env.now);
                Undo::Stands
            }
            Command::Resume => {
                let head = workflow.edit_head();
                (head.paused_at, head.hold, head.released_at) = (None, None, env.now);
                Undo::Resume(before)
            }
            Command::SpeakerUpdate => {
                let speakers =
                    workflow.steps().iter().map(|it| it.progress.speaker.clone()).collect();
                for at in 0..workflow.steps().len() {
                    workflow.edit(at).speaker = speaker.clone();
                }
                Undo::Speaker(before, speakers)
            }
        };
        Ok((
            if is_changed || is_identifiable {
                ReceiptStatus::Accepted
            } else {
                ReceiptStatus::Duplicate
            },
            undo,
        ))
    }

    /// False if the command has nothing left to do.
    fn judge_control(
        &self,
        command: Command,
        control: &Control,
        speaker: &Speaker,
        workflow: &Workflow,
    ) -> Result<bool, Rejection> {
        let head = workflow.head();
        let is_compensating = matches!(head.phase, Phase::Ending(Ending { compensate: true, .. }));
        let is_stoppable = is_compensating || workflow.left_running().next().is_some();
        let closed = || {
            Err(Rejection::new(
                ReasonCode::WORKFLOW_CLOSED,
                "cloud_workflow_id: that workflow has ended",
            ))
        };
        match (command, &head.phase) {
            (_, Phase::Open) | (Command::Cancel, Phase::Closed(Outcome::Completed)) => {}
            (Command::Cancel, _) if is_compensating && control.compensate => return Ok(false),
            (Command::Cancel, _) if is_stoppable => {}
            (Command::Cancel, Phase::Closed(Outcome::Failed)) => return closed(),
            (Command::Cancel, _) => return Ok(false),
            (Command::Pause, _) if is_compensating => {}
            _ => return closed(),
        }
        let newest = match command {
            Command::Cancel => None,
            Command::Pause | Command::Resume => head.issued.pause_or_resume,
            Command::SpeakerUpdate => head.issued.speaker,
        };
        let is_older = control.issued_at_ms.is_some() && control.issued_at_ms < newest;
        refuse_if(
            is_older,
            ReasonCode::EXPIRED,
            "issued_at_ms: a newer command is already in force",
        )?;

        let is_guarded = workflow.is_guarded(&self.env.catalog);
        let is_scheduled = workflow
            .steps()
            .iter()
            .any(|it: &Step| it.spec.run_at_ms.is_some() && it.is_unfinished());
        let is_anyones =
            matches!(command, Command::Cancel | Command::Pause) && !is_guarded && !is_scheduled;
        let is_foreign = !is_anyones && speaker.is_stranger_to(head.owner.as_deref(), is_guarded);
        refuse_if(
            is_foreign,
            ReasonCode::OWNER_MISMATCH,
            "speaker_policy: another speaker owns this workflow",
        )?;
        let is_barred = command == Command::Resume && !speaker.passes_gate(false);
        refuse_if(
            is_barred,
            ReasonCode::SPEAKER_NOT_AUTHORIZED,
            "speaker_policy: a resume needs authority_gate \"pass\"",
        )?;
        Ok(true)
    }
}

fn is_already_so(command: Command, head: &Head) -> bool {
    match command {
        Command::Pause => head.paused_at.is_some(),
        Command::Resume => head.paused_at.is_none() && head.hold.is_none(),
        Command::Cancel | Command::SpeakerUpdate => false,
    }
}

fn note(head: &mut Head, command: Command, control: &Control, identity: Option<u64>) {
    head.commands.extend(identity);
    if head.commands.len() > REMEMBERED_COMMANDS {
        head.commands.remove(0);
    }
    match command {
        Command::Cancel => {}
        Command::Pause | Command::Resume => {
            head.issued.pause_or_resume = head.issued.pause_or_resume.max(control.issued_at_ms)
        }
        Command::SpeakerUpdate => {
            head.issued.speaker = head.issued.speaker.max(control.issued_at_ms)
        }
    }
}

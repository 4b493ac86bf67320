//! Checks that a rejected command changed nothing. A receipt may come after what its command did,
//! so effects are collected, and each must have a cause when the run is over.

use a1_bridge::store::{MemoryStorage, Storage};

use super::Invariant::Durable;
use super::{Checked, CommandFacts, Oracle};
use crate::command::{Ask, Speaker, Step, Work};

/// Something that the bridge reported, which only a command can have caused.
#[derive(Clone, Copy, Debug)]
pub enum Effect {
    StepExists(usize),
    StepCompleted(usize),
    Cancelled { workflow: usize },
    Replanned { workflow: usize },
    Superseded { workflow: usize },
    Barred { workflow: usize },
}

impl CommandFacts {
    /// Each time that it reached the bridge, if it did.
    pub(super) fn is_rejected(&self) -> bool {
        self.rejections == self.deliveries
    }

    /// Its stopping half may stand, if only the disk refused it.
    fn may_have_stopped(&self) -> bool {
        !self.is_rejected() || self.refusals > 0
    }
}

impl Oracle {
    pub(super) fn note_reason(&mut self, workflow: usize, reason_code: Option<&str>) {
        self.effects.extend(match reason_code {
            Some("CANCELLED_BY_CLOUD") => Some(Effect::Cancelled { workflow }),
            Some("REPLANNED") => Some(Effect::Replanned { workflow }),
            Some("SUPERSEDED") => Some(Effect::Superseded { workflow }),
            Some("SPEAKER_NOT_AUTHORIZED") => Some(Effect::Barred { workflow }),
            _ => None,
        });
    }

    pub(super) fn check_rejections(&self, disk: &MemoryStorage) -> Checked {
        for effect in &self.effects {
            let subject = format_args!("{effect:?}");
            Durable.forbids(
                !self.has_cause(*effect),
                "a rejected command had an effect",
                subject,
            )?;
        }
        // Events have been acknowledged by now, so whatever names a step is a workflow's record.
        let records = disk.scan(b"", b"\xff", usize::MAX).unwrap_or_default();
        for step in self.steps.keys().filter(|step| !self.has_cause(Effect::StepExists(**step))) {
            let id = format!("\"s{step}\"");
            let is_stored = records.iter().any(|(_, it)| String::from_utf8_lossy(it).contains(&id));
            Durable.forbids(is_stored, "a rejected step is on the disk", id)?;
        }
        Ok(())
    }

    fn has_cause(&self, effect: Effect) -> bool {
        let taken = |workflow| self.delivered_for(workflow).filter(|it| !it.is_rejected());
        match effect {
            Effect::StepExists(step) => self.steps.get(&step).is_none_or(|facts| {
                let plan = &self.commands[&facts.command];
                let is_stop = facts.step.is_safety_stop() && !facts.step.is_compensation;
                // A result for an id that the workflow lacks adds a step.
                !plan.is_rejected() || (is_stop && plan.deliveries > 0) || self.has_result(step)
            }),
            Effect::StepCompleted(step) => {
                self.steps.get(&step).is_none_or(|it| it.step.work != Work::Cloud)
                    || self.has_result(step)
            }
            Effect::Cancelled { workflow } => {
                let is_empty_replan = |it: &CommandFacts| matches!(&it.command.ask, Ask::Plan { replan: true, steps, .. } if steps.iter().all(|it| it.is_compensation));
                self.delivered_for(workflow).any(is_empty_replan)
                    || taken(workflow)
                        .any(|it| matches!(it.command.ask, Ask::Cancel { .. } | Ask::Pause))
            }
            Effect::Replanned { workflow } => self.delivered_for(workflow).any(|it| {
                matches!(it.command.ask, Ask::Plan { replan: true, .. }) && it.may_have_stopped()
            }),
            Effect::Superseded { workflow } => self.commands.values().any(|it| {
                it.command.workflow != workflow
                    && !it.is_rejected()
                    && it.command.steps().iter().any(Step::needs_body)
            }),
            Effect::Barred { workflow } => {
                taken(workflow).any(|it| it.command.speaker == Speaker::Barred)
            }
        }
    }

    /// Whether the cloud's result for this step may have been taken.
    fn has_result(&self, step: usize) -> bool {
        let is_its_result =
            |it: &CommandFacts| matches!(it.command.ask, Ask::Result { step: its } if its == step);
        self.commands.values().any(|it| is_its_result(it) && !it.is_rejected())
    }
}

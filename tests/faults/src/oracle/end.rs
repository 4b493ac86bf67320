//! Checks what is left once faults have ceased and all has had time to settle.

use std::collections::BTreeSet;

use a1_bridge::runner::CloudIntentWorkflowRunner;
use a1_bridge::store::MemoryStorage;

use super::Invariant::{Durable, Evidence, Settles, StopStops};
use super::{Checked, Oracle, Outliving, Promise};

/// What a finished workflow may keep on the disk, for itself and for each step.
const BYTES_EACH: usize = 1_500;

impl Oracle {
    pub fn finish(
        &mut self,
        runner: Option<&CloudIntentWorkflowRunner>,
        disk: &MemoryStorage,
        unanswered: Option<usize>,
    ) -> Checked {
        let Some(runner) = runner else {
            return Settles.broken("the bridge is down", String::new());
        };
        let overview = runner.overview();
        let unfinished = format_args!("{:?}", overview.workflows);
        Settles.forbids(!overview.workflows.is_empty(), "a workflow never ends", unfinished)?;
        Settles.forbids(unanswered.is_some(), "no receipt", format_args!("{unanswered:?}"))?;
        let is_undelivered = overview.outbox_depth > 0 || !self.undelivered.is_empty();
        Settles.forbids(is_undelivered, "an event is never acknowledged", overview.outbox_depth)?;

        self.check_rejections(disk)?;

        let mut workflows = BTreeSet::new();
        for (step, facts) in &self.steps {
            let id = format_args!("s{step}");
            StopStops.forbids(facts.live_tasks > 0, "a task outlived its workflow", id)?;
            let Outliving { did_outlive_task, was_reported_completed, was_end_reported, .. } =
                facts.activity;
            let is_untold = did_outlive_task
                && was_reported_completed
                && !was_end_reported
                && self.active != Some(*step)
 // After late news the bridge may follow the activity that runs under this step's name.
 && (self.hearing.other_apps || self.active.is_none());
            Evidence.forbids(
                is_untold && !self.has_commit_ever_failed,
                "an activity's end was never reported",
                id,
            )?;
            if self.holds(Promise::Accepted { command: facts.command }) {
                workflows.insert(facts.workflow);
                let is_lost =
                    !facts.step.is_compensation && !self.holds(Promise::Listed { step: *step });
                Durable.forbids(is_lost, "an accepted step is in no last event", id)?;
            }
        }
        Settles.forbids(runner.deadline().is_some(), "the bridge never comes to rest", "")?;
        let is_bloated = disk.bytes() > BYTES_EACH * (1 + self.commands.len() + self.steps.len());
        Settles.forbids(is_bloated, "the disk keeps too much", disk.bytes())?;
        workflows.iter().for_each(|_| self.tally.count("workflows"));
        Ok(())
    }
}

//! Checks what the bridge tells the cloud.

use std::fmt;

use a1_bridge::contract::{EventName, ReceiptStatus, StepState, StepStatus};
use serde::Deserialize;

use super::Invariant::{Durable, Evidence, OneBody, StopStops};
use super::{Checked, Effect, Oracle, Promise, StepFacts};
use crate::command::{Ask, Work, number_in};
use crate::flaws::Flaw;

#[derive(Debug, Deserialize)]
pub struct Receipt {
    request_id: String,
    status: ReceiptStatus,
    reason_code: Option<String>,
    #[serde(default)]
    stop_applied: bool,
}

impl Receipt {
    pub fn parse(text: &str) -> Option<Self> {
        text.starts_with(r#"{"type":"receipt""#).then(|| serde_json::from_str(text).ok())?
    }

    pub fn command(&self) -> Option<usize> {
        number_in(&self.request_id)
    }
}

/// An event, or a signal, which has a fingerprint and none of the rest.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Event {
    event_fingerprint: String,
    seq: u64,
    #[serde(rename = "eventName")]
    name: Option<EventName>,
    cloud_workflow_id: String,
    cloud_step_id: String,
    task_id: Option<String>,
    reason_code: Option<String>,
    stop_confirmed: Option<bool>,
    result: serde_json::Value,
    steps: Vec<StepStatus>,
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{} #{}", self.cloud_workflow_id, self.cloud_step_id, self.seq)?;
        self.name.iter().try_for_each(|it| write!(f, " {it}"))?;
        self.reason_code.iter().try_for_each(|it| write!(f, " {it}"))?;
        self.stop_confirmed.iter().try_for_each(|it| write!(f, " stop_confirmed={it}"))
    }
}

impl Oracle {
    pub fn receipt(&mut self, receipt: &Receipt) -> Checked {
        let (id, moment) = (&receipt.request_id, self.next_moment());
        let Some(facts) = receipt.command().and_then(|it| self.commands.get_mut(&it)) else {
            return Durable.broken("a receipt for no command", id.clone());
        };
        let (command, workflow) = (facts.command.number, facts.command.workflow);
        let was_accepted = self.promises.contains_key(&Promise::Accepted { command });
        // All that is wrong with it is beside its stop, so it stands as the sound one would.
        let is_salvaged = receipt.stop_applied && facts.command.flaw == Flaw::DamagedStop;
        if receipt.status == ReceiptStatus::Rejected && !is_salvaged {
            facts.rejections += 1;
            self.tally.count("commands rejected");
            if receipt.reason_code.as_deref() == Some("STORAGE_UNAVAILABLE") {
                facts.refusals += 1;
                self.tally.count(facts.command.refusal_name());
            }
            let is_malformed = !facts.command.flaw.may_be_invalid()
                && receipt.reason_code.as_ref().is_some_and(|it| it.contains("INVALID"));
            Durable.forbids(is_malformed, "a sound command was called invalid", id)?;
            return Durable.forbids(
                was_accepted && facts.command.flaw != Flaw::DamagedStop,
                "an accepted command was rejected later",
                id,
            );
        }
        if !was_accepted {
            facts.accepted = Some(moment);
        }
        let (is_cancel, is_plan) = match facts.command.ask {
            Ask::Cancel { .. } => (true, false),
            ref ask => (false, matches!(ask, Ask::Plan { .. })),
        };
        if is_cancel {
            self.promise(Promise::Cancelled { workflow });
        }
        if receipt.status != ReceiptStatus::Accepted {
            self.tally.count(if is_salvaged {
                "stops salvaged"
            } else {
                "repeats answered as duplicates"
            });
            // Of the other commands, one with nothing left to do is called a duplicate too.
            if is_plan {
                self.promise(Promise::Accepted { command });
            }
            return Ok(());
        }
        self.promise(Promise::Accepted { command });
        Durable.forbids(was_accepted, "a repeat was accepted as new", id)
    }

    /// The event, unless it has been seen before.
    pub fn first_sight(&mut self, text: &str) -> Checked<Option<Event>> {
        let event: Event = serde_json::from_str(text)
            .or_else(|error| Durable.broken("an event cannot be read", error.to_string()))?;
        if let Some(earlier) = self.fingerprints.get(&event.event_fingerprint) {
            Durable.forbids(earlier != text, "a fingerprint names two facts", &event)?;
            return Ok(None);
        }
        self.fingerprints.insert(event.event_fingerprint.clone(), text.to_owned());
        if !self.is_without_storage {
            self.undelivered.insert(event.event_fingerprint.clone());
        }
        Ok(Some(event))
    }

    pub fn reached_cloud(&mut self, fingerprint: &str) {
        self.undelivered.remove(fingerprint);
    }

    pub fn event(&mut self, event: &Event) -> Checked {
        let Some((name, workflow)) = event.name.zip(number_in(&event.cloud_workflow_id)) else {
            return Ok(());
        };
        let is_new = self.promise(Promise::Numbered { workflow, seq: event.seq });
        Durable.forbids(!is_new, "a seq names two facts", event)?;
        if event.stop_confirmed.is_some() {
            let is_confirmed = event.stop_confirmed == Some(true);
            self.tally.count(if is_confirmed { "stops confirmed" } else { "stops unconfirmed" });
        }
        if name != EventName::ActivityEnded {
            self.note_reason(workflow, event.reason_code.as_deref());
        }
        match number_in(&event.cloud_step_id) {
            Some(step) => self.step_event(event, name, step),
            None => self.last_event(event, name, workflow),
        }
    }

    fn step_event(&mut self, event: &Event, name: EventName, step: usize) -> Checked {
        self.effects.push(Effect::StepExists(step));
        if name == EventName::Completed {
            self.effects.push(Effect::StepCompleted(step));
        }
        let Some(facts) = self.steps.get_mut(&step) else { return Ok(()) };
        if name == EventName::Completed && matches!(facts.step.work, Work::Clean(_)) {
            // A step that awaited the end has told of it.
            facts.activity.was_end_reported |= event.result["outcome"] != "started";
            let is_unfounded =
                event.result["outcome"] == "finished" && !facts.activity.has_finished;
            Evidence.forbids(is_unfounded, "called finished, and it was not", event)?;
        }
        facts.activity.was_reported_completed |= name == EventName::Completed;
        if name == EventName::ActivityEnded {
            facts.activity.was_end_reported = true;
            self.tally.count("activities' ends reported");
            // Late news may show two tasks of one activity in the wrong order.
            let is_handed_over =
                event.reason_code.as_deref() == Some("SUPERSEDED") && !self.hearing.other_apps;
            return Evidence.forbids(
                self.active == Some(step)
                    && !is_handed_over
                    && !self.is_written_off(&self.steps[&step]),
                "an activity's end was reported, and it runs",
                event,
            );
        }
        let facts = &self.steps[&step];
        // A safety stop runs even if its plan is refused or put off, and again once the plan is taken.
        let plan = &self.commands[&facts.command];
        let was_refused = self.has_commit_ever_failed || self.has_crashed || plan.rejections > 0;
        let may_rerun = facts.step.is_safety_stop()
            && ((was_refused && plan.deliveries > 1) || plan.command.steps().len() > 1);
        let is_foreign = event.task_id.as_ref().is_some_and(|it| !facts.tasks.contains(it));
        OneBody.forbids(is_foreign, "a step was credited with another's task", event)?;
        if name == EventName::Completed {
            Evidence.forbids(!has_evidence(facts), "completed without evidence", event)?;
            self.tally.count("steps completed");
        }
        if event.reason_code.as_deref() == Some("OUTCOME_UNKNOWN") {
            self.tally.count("outcomes unknown");
        }
        match (event.stop_confirmed, self.steps.get_mut(&step)) {
            (Some(true), _) => self.confirm_stop(event, step)?,
            (Some(false), Some(facts)) => facts.was_unconfirmed = true,
            _ => {}
        }
        let mut is_echo = false;
        if matches!(name, EventName::Started | EventName::Resumed | EventName::Paused) {
            let (seq, runs) = (event.seq, name != EventName::Paused);
            // A step that was submitted anew has another task, whose news is another fact.
            // A scheduled step is resumed without an event, so two pauses may follow each other.
            is_echo = name != EventName::Started
                && self.steps[&step].calls == 1
                && (runs || self.steps[&step].step.run_in_ms.is_none())
                && self.holds(Promise::Said { step, seq: seq - 1, runs });
            self.promise(Promise::Said { step, seq, runs });
        }
        let is_repeat = is_echo
            || (name == EventName::Started && !self.promise(Promise::Started { step }))
            || (name.ends_step() && !self.promise(Promise::Ended { step }));
        Durable.forbids(is_repeat && !may_rerun, "one fact was reported twice", event)
    }

    fn last_event(&mut self, event: &Event, name: EventName, workflow: usize) -> Checked {
        self.tally.count(match name {
            EventName::WorkflowCompleted => "ended as completed",
            EventName::WorkflowFailed => "ended as failed",
            _ => "ended as cancelled",
        });
        if name != EventName::WorkflowCompleted {
            self.promise(Promise::Closed { workflow });
        }
        for StepStatus { cloud_step_id, state, .. } in &event.steps {
            let Some(facts) = number_in(cloud_step_id).and_then(|it| self.steps.get(&it)) else {
                continue;
            };
            let is_unfounded = *state == StepState::Completed && !has_evidence(facts);
            Evidence.forbids(is_unfounded, "completed without evidence", event)?;
            Evidence.forbids(!state.is_final(), "a workflow ended before its step", event)?;
            let step = facts.step.number;
            // A stranger's stop leaves a patrol paused and armed, for the cloud to decide on.
            let is_guard =
                name == EventName::WorkflowFailed && facts.step.work == Work::StartSecurity;
            if event.stop_confirmed == Some(true) && !is_guard {
                self.confirm_stop(event, step)?;
            }
            self.promises.insert(Promise::Listed { step }, None);
            self.effects.push(Effect::StepExists(step));
        }
        Ok(())
    }

    fn confirm_stop(&mut self, event: &Event, step: usize) -> Checked {
        let facts = &self.steps[&step];
        let is_running = self.may_move(facts) || self.active == Some(step);
        // A read may have been repeated, and its other task does no harm.
        let is_meant = facts.step.needs_body()
            || (!event.cloud_step_id.is_empty() && facts.step.work != Work::Read);
        if is_meant && !self.is_written_off(facts) {
            let subject = format_args!("s{step} in {event}");
            StopStops.forbids(is_running, "a stop was confirmed, and it still runs", subject)?;
            self.promise(Promise::Stopped { step });
        }
        Ok(())
    }
}

fn has_evidence(facts: &StepFacts) -> bool {
    facts.completed_at.is_some() || facts.step.work == Work::Wait
}

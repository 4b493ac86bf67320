//! A command is answered once it is stored, and taken back if it cannot be.

use crate::admission::Speaker;
use crate::contract::{ReasonCode, Receipt, ReceiptStatus, Rejection, Upstream};
use crate::events::{Subject, explain};
use crate::runner::ledger::Urgency;
use crate::runner::state::{Head, Outcome, Phase};
use crate::runner::{CloudIntentWorkflowRunner, records};

/// While a commit hangs, repeats pile up; the cloud sends the unanswered ones again.
const WAITING_RECEIPTS: usize = 4_096;

/// Where a command came from, and the ids that its receipt echoes.
#[derive(Clone, Default)]
pub struct Origin {
    /// Set for a command that was handed over, not sent on the link.
    pub ticket: Option<u64>,
    pub request_id: Option<String>,
    pub workflow_id: Option<String>,
}

/// What to do about a command if its commit fails.
pub enum Undo {
    /// It stops something, or did nothing: it stands.
    Stands,
    /// It repeats a command that may be taken back.
    Repeat,
    Plan {
        before: Box<Head>,
        steps: usize,
        was_replan: bool,
    },
    Resume(Box<Head>),
    Speaker(Box<Head>, Vec<Speaker>),
}

pub struct Pending {
    origin: Origin,
    status: ReceiptStatus,
    commit: u64,
    undo: Undo,
}

impl CloudIntentWorkflowRunner {
    pub(in crate::runner) fn answer_command(
        &mut self,
        origin: Origin,
        verdict: Result<(ReceiptStatus, Undo), Rejection>,
    ) {
        let (status, undo) = match verdict {
            Ok(verdict) => verdict,
            Err(rejection) => return self.reject(origin, &rejection),
        };
        let ledger = &mut self.env.ledger;
        let commit = match (status, &undo) {
            // What makes it a duplicate, such as the workflow's own ending, may not be stored yet.
            (ReceiptStatus::Duplicate, Undo::Stands) => ledger.last_needed(),
            (ReceiptStatus::Duplicate, _) => {
                self.receipts.back().map_or(0, |earlier| earlier.commit)
            }
            _ if self
                .workflows
                .iter()
                .all(|it| Some(&it.head().id) != origin.workflow_id.as_ref()) =>
            {
                0
            }
            _ => ledger.want(Urgency::Now, self.env.now),
        };
        if ledger.is_durable(commit) || ledger.error.is_some() {
            self.send_receipt(origin, status, None);
        } else if self.receipts.len() < WAITING_RECEIPTS
            || status == ReceiptStatus::Accepted
            || origin.ticket.is_some()
        {
            self.receipts.push_back(Pending { origin, status, commit, undo });
        }
    }

    pub(in crate::runner) fn reject(&mut self, origin: Origin, rejection: &Rejection) {
        log::info!("rejected a command: {}", rejection.code);
        self.send_receipt(origin, ReceiptStatus::Rejected, Some(rejection));
    }

    fn send_receipt(
        &mut self,
        origin: Origin,
        status: ReceiptStatus,
        rejection: Option<&Rejection>,
    ) {
        let failure_reason = rejection.map(|it| {
            let subject = Subject {
                step_id: it.step_id.as_deref(),
                room: it.room.as_deref(),
                capability: it
                    .about
                    .as_ref()
                    .and_then(|about| self.env.catalog.capability(&about.0))
                    .map(|it| &**it),
                purpose: it.about.as_ref().and_then(|about| about.1.as_deref()),
                area: None,
            };
            explain(&self.env.catalog, &it.code, &subject)
        });
        let receipt = Receipt {
            request_id: origin.request_id,
            cloud_workflow_id: origin.workflow_id,
            status,
            reason_code: rejection.map(|it| it.code.clone()),
            detail: rejection.map(|it| it.detail.to_string()),
            failure_reason,
        };
        match origin.ticket {
            Some(ticket) => self.handed_over.push_back((ticket, receipt)),
            None => self.answers.send(&Upstream::Receipt(Box::new(receipt))),
        }
    }

    pub(in crate::runner) fn release_receipts(&mut self) {
        while let Some(it) = self.receipts.pop_front_if(|it| self.env.ledger.is_durable(it.commit))
        {
            self.send_receipt(it.origin, it.status, None);
        }
        let Err(refusal) = self.env.require_storage() else { return };
        let (mut failed, were_open) = (Vec::new(), self.open_ids());
        while let Some(Pending { origin, status, undo, .. }) = self.receipts.pop_back() {
            let is_original = |it: &Pending| {
                it.status == ReceiptStatus::Accepted
                    && it.origin.workflow_id == origin.workflow_id
                    && !matches!(it.undo, Undo::Stands)
            };
            let is_in_doubt = matches!(undo, Undo::Repeat) && self.receipts.iter().any(is_original);
            let is_twin =
                |it: &Pending| is_original(it) && it.origin.request_id == origin.request_id;
            // It may repeat a command that is stored, or one that is not; the cloud's next try tells.
            if is_in_doubt && origin.ticket.is_none() && !self.receipts.iter().any(is_twin) {
                continue;
            }
            let stands = matches!(undo, Undo::Stands | Undo::Repeat) && !is_in_doubt;
            self.take_back(origin.workflow_id.as_deref(), undo);
            failed.push((origin, status, stands));
        }
        let are_open = self.open_ids();
        for (origin, status, stands) in failed.into_iter().rev() {
            // A pause cannot stand on a workflow that was taken back from under it.
            let is_void = origin
                .workflow_id
                .as_ref()
                .is_some_and(|it| were_open.contains(it) && !are_open.contains(it));
            match stands && !is_void {
                true => self.send_receipt(origin, status, None),
                false => self.reject(origin, &refusal),
            }
        }
    }

    fn open_ids(&self) -> Vec<String> {
        self.workflows.iter().filter(|it| it.is_open()).map(|it| it.head().id.clone()).collect()
    }

    /// What the command stopped stays stopped; what it would have started never starts.
    fn take_back(&mut self, workflow_id: Option<&str>, undo: Undo) {
        let found = self.workflows.iter().position(|it| Some(it.head().id.as_str()) == workflow_id);
        let Some(at) = found else { return };
        let workflow = &mut self.workflows[at];
        if !workflow.is_open() {
            // A cancel has overtaken the plan, which leaves only its compensation to keep back.
            if let Undo::Plan { steps, .. } = undo
                && !workflow.is_closed()
                && workflow.steps().iter().skip(steps).any(|it| it.spec.is_compensation)
            {
                self.env.cancel(workflow, ReasonCode::STORAGE_UNAVAILABLE);
            }
            return;
        }
        let is_plan = matches!(undo, Undo::Plan { .. });
        let is_paused = workflow.head().paused_at.is_some();
        let before = match undo {
            Undo::Stands | Undo::Repeat => return,
            Undo::Plan { steps: 0, .. } if workflow.head().seq == 0 => {
                return records::delete_live(&self.workflows.remove(at), &mut self.env.ledger);
            }
            Undo::Plan { before, steps, was_replan } => {
                workflow.truncate(steps);
                if steps == 0 {
                    // A stop in it has been reported, so the id must keep its count of events.
                    let head = workflow.edit_head();
                    (head.phase, head.owner) = (Phase::Closed(Outcome::Completed), None);
                } else if matches!(before.phase, Phase::Closed(_)) {
                    workflow.edit_head().phase = before.phase.clone();
                } else if was_replan {
                    self.env.hold(workflow, ReasonCode::STORAGE_UNAVAILABLE);
                }
                before
            }
            Undo::Resume(before) => {
                let head = workflow.edit_head();
                (head.paused_at, head.hold) =
                    (head.paused_at.or(before.paused_at), before.hold.clone());
                before
            }
            Undo::Speaker(before, speakers) => {
                for (at, speaker) in speakers.into_iter().enumerate().take(workflow.steps().len()) {
                    workflow.edit(at).speaker = speaker;
                }
                before
            }
        };
        let head = self.workflows[at].edit_head();
        // A pause that came after it stands, and must still know its repeats and its elders.
        let paused = head.issued.pause_or_resume.filter(|_| is_paused);
        (head.plan_ids, head.issued) = (before.plan_ids, before.issued);
        head.issued.pause_or_resume = head.issued.pause_or_resume.max(paused);
        let own = head.commands.iter().position(|it| !before.commands.contains(it));
        if let Some(own) = own.filter(|_| !is_plan) {
            head.commands.remove(own);
        }
    }
}

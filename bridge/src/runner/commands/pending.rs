//! The changes that wait for their commit.
//!
//! They are stored with it, so a crash after the commit loses none. If the commit fails they are
//! dropped, and since none was applied, there is nothing to undo.

use std::borrow::Cow;
use std::mem;

use serde::{Deserialize, Serialize};

use super::apply;
use crate::contract::{ReasonCode, Rejection};
use crate::runner::environment::Environment;
use crate::runner::model::{
    AdditionKind, Attention, Change, CommitId, Edit, Reason, WorkflowName, Workflows,
};
use crate::runner::transitions;

/// While a commit hangs, commands cannot pile up without end.
const MOST_CHANGES: usize = 1_024;
/// Nor can stops. As many are kept as a workflow remembers the ids of.
const MOST_ALIKE: usize = 32;

/// In the order of their commands.
#[derive(Default, Serialize, Deserialize)]
pub struct PendingChanges(Vec<Pending>);

#[derive(Serialize, Deserialize)]
struct Pending {
    change: Change,
    when: When,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum When {
    Committed(CommitId),
    /// A stop that overtook the changes before it. It has been applied, and is applied again
    /// after each of them, before any of their steps can start.
    AfterEarlier,
}

/// Which workflows a decision needs to see as they will be.
#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    OwnWorkflow,
    AllWorkflows,
}

impl PendingChanges {
    pub fn changes(&self) -> impl Iterator<Item = &Change> {
        self.0.iter().map(|pending| &pending.change)
    }

    pub fn name_of(&self, id: &str) -> Option<&WorkflowName> {
        self.changes().filter_map(Change::workflow).find(|name| name.id == id)
    }

    pub fn require_room(&self) -> Result<(), Rejection> {
        if self.0.len() >= MOST_CHANGES {
            return Err(Rejection::new(
                ReasonCode::BUSY,
                "too many commands are waiting for the disk",
            ));
        }
        Ok(())
    }

    pub fn apply_at_once(&mut self, change: Change, all: &mut Workflows, env: &Environment) {
        apply(&change, all, env);
        let concerns_later_steps = match &change {
            Change::SafetyStop { .. }
            | Change::OtherAppsStop { .. }
            | Change::StopButton { .. } => !self.0.is_empty(),
            Change::Edit(
                name,
                Edit::Pause { .. } | Edit::Retire { .. } | Edit::SetSpeaker { .. },
            ) => self.name_of(&name.id).is_some(),
            // A cancel needs no second time: whatever joins an ending workflow is cancelled with it.
            _ => false,
        };
        if concerns_later_steps {
            let last_waiting =
                self.0.iter().rposition(|pending| pending.when != When::AfterEarlier);
            let since = last_waiting.map_or(0, |at| at + 1);
            let is_like = |at: &usize| stands_in_for(&change, &self.0[*at].change);
            let alike: Vec<_> = (since..self.0.len()).filter(is_like).collect();
            if alike.len() >= MOST_ALIKE {
                self.0.remove(alike[0]);
            }
            self.0.push(Pending { change, when: When::AfterEarlier });
        }
    }

    pub fn apply_on_commit(&mut self, change: Change, commit: CommitId) {
        self.0.push(Pending { change, when: When::Committed(commit) });
    }

    /// The workflows as they will be once the commits up to `last_commit` have succeeded.
    pub fn project<'a>(
        &self,
        all: &'a Workflows,
        name: &WorkflowName,
        scope: Scope,
        last_commit: CommitId,
        env: &Environment,
    ) -> Cow<'a, Workflows> {
        let is_in_scope = |change: &Change| match change {
            Change::Edit(other, _) if other == name => true,
            _ if scope == Scope::OwnWorkflow => false,
            Change::Edit(_, Edit::Add(addition)) => addition.kind != AdditionKind::NoSteps,
            _ => true,
        };
        let mut changes = (self.0.iter())
            .filter(
                |pending| !matches!(pending.when, When::Committed(commit) if commit > last_commit),
            )
            .map(|pending| &pending.change)
            .filter(|change| is_in_scope(change))
            .peekable();
        if changes.peek().is_none() {
            return Cow::Borrowed(all);
        }
        let live = match scope {
            Scope::OwnWorkflow => all.find(&name.id).cloned().into_iter().collect(),
            Scope::AllWorkflows => all.live.clone(),
        };
        let mut projected = Workflows {
            live,
            body_command: all.body_command,
            early_pauses: all.early_pauses.clone(),
            next_on_body: None,
        };
        changes.for_each(|change| apply(change, &mut projected, env));
        Cow::Owned(projected)
    }

    pub fn end_commit(&mut self, all: &mut Workflows, env: &Environment) {
        if self.0.is_empty() {
            return;
        }
        for pending in mem::take(&mut self.0) {
            match pending.when {
                _ if env.writes.error().is_some() => drop_change(&pending.change, all, env),
                When::AfterEarlier => self.apply_at_once(pending.change, all, env),
                When::Committed(commit) if env.writes.is_durable(commit) => {
                    apply(&pending.change, all, env);
                }
                When::Committed(_) => self.0.push(pending),
            }
        }
        self.mark_awaiting(all);
    }

    /// Keeps each workflow from closing while a change to it waits.
    pub fn mark_awaiting(&self, all: &mut Workflows) {
        let next_on_body = self.0.iter().rev().find_map(|pending| match &pending.change {
            Change::TakeBody(key) => Some(key.clone()),
            _ => None,
        });
        if all.next_on_body != next_on_body {
            all.next_on_body = next_on_body;
            all.wake_waiting();
        }
        for workflow in &mut all.live {
            let awaits_commit = self.name_of(&workflow.head().id).is_some();
            if workflow.awaits_commit != awaits_commit {
                workflow.awaits_commit = awaits_commit;
                workflow.ask_attention(Attention::Now);
            }
        }
    }
}

/// Of two such changes in a row, the later one alone does all that is needed.
fn stands_in_for(later: &Change, earlier: &Change) -> bool {
    use Change::{OtherAppsStop, SafetyStop, StopButton};
    match (later, earlier) {
        (
            SafetyStop { halt, speaker, came_with: None },
            SafetyStop { halt: other, speaker: before, came_with: None },
        ) => halt == other && speaker == before,
        (OtherAppsStop { halt, asked_before: None }, OtherAppsStop { halt: other, .. }) => {
            halt == other
        }
        (StopButton { asked_before: None }, StopButton { .. }) => true,
        (Change::Edit(name, Edit::Pause { .. }), Change::Edit(other, Edit::Pause { .. }))
        | (
            Change::Edit(name, Edit::SetSpeaker { .. }),
            Change::Edit(other, Edit::SetSpeaker { .. }),
        ) => name == other,
        _ => false,
    }
}

/// A replan has stopped its workflow's steps, and the new ones will not come. The cloud decides.
fn drop_change(change: &Change, all: &mut Workflows, env: &Environment) {
    if let Change::Edit(name, Edit::Add(addition)) = change
        && addition.kind == AdditionKind::Replan
        && let Some(workflow) = all.get_mut(&name.key)
        && workflow.open().is_some_and(|open| open.closes_as.is_some())
    {
        transitions::workflow::hold(workflow, Reason::StorageUnavailable, env);
    }
}

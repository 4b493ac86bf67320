//! Keeps a plan from being refused on an old context.

use super::CloudIntentWorkflowRunner;
use super::uplink::Origin;
use crate::contract::{Plan, ReasonCode, Rejection};
use crate::store::Storage;

/// A plan refused on a context that may be old: a room may have been added, or a patrol have
/// ended. It is judged again on a fresh one.
pub struct Parked {
    origin: Origin,
    plan: Box<Plan>,
    rejection: Rejection,
    context_from: u64,
}

impl CloudIntentWorkflowRunner {
    pub(super) fn take_plan(&mut self, origin: Origin, plan: Box<Plan>, storage: &dyn Storage) {
        let is_on_link = |it: &Origin| it.ticket.is_none();
        if self
            .parked
            .as_ref()
            .is_some_and(|it| it.plan == plan && is_on_link(&it.origin) && is_on_link(&origin))
        {
            return;
        }
        self.reject_parked();
        let port = &self.env.port;
        let may_be_old = port.is_connected() && !port.pushes_context;
        let is_left_running = self.workflows.iter().any(|it| it.is_closed());
        let rests_on_context = |code: &ReasonCode| {
            *code == ReasonCode::POSITION_NOT_FOUND
                || (is_left_running
                    && [ReasonCode::OWNER_MISMATCH, ReasonCode::BUSY].contains(code))
        };
        match self.admit(&plan, storage) {
            Err(rejection) if may_be_old && rests_on_context(&rejection.code) => {
                let context_from = self.env.port.next_id;
                self.env.want_context(context_from);
                self.parked = Some(Parked { origin, plan, rejection, context_from });
            }
            verdict => self.answer_command(origin, verdict),
        }
    }

    /// Any later command settles a parked plan first, so that the plan never overtakes a stop.
    pub(super) fn reject_parked(&mut self) {
        if let Some(Parked { origin, rejection, .. }) = self.parked.take() {
            self.reject(origin, &rejection);
        }
    }

    pub(super) fn judge_parked(&mut self, storage: &dyn Storage) {
        let env = &self.env;
        if let Some(Parked { origin, plan, .. }) =
            self.parked.take_if(|it| env.has_context(it.context_from) || !env.port.is_connected())
        {
            let verdict = self.admit(&plan, storage);
            self.answer_command(origin, verdict);
        }
    }
}

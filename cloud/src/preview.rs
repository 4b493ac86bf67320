//! What the robot would answer to a plan for a workflow that exists.

use a1_bridge::contract::{Plan, Rejection};
use a1_bridge::{Amendment, Catalog, EarlierStep, Room};

use crate::{GoalState, GoalView};

impl GoalView {
    /// See [`a1_bridge::preview_amendment`].
    pub fn preview(
        &self,
        plan: &Plan,
        catalog: &Catalog,
        rooms: Option<&[Room]>,
        now_ms: u64,
    ) -> Result<Option<Amendment>, Rejection> {
        let earlier = self.steps.iter().map(|step| EarlierStep {
            id: &step.id,
            request: step.request.as_ref(),
            state: step.state,
            is_retired: step.retired,
            is_compensation: step.compensation,
            result: self.step_results.get(&step.id).filter(|_| !step.retired),
        });
        let has_ended = matches!(self.state, GoalState::Cancelled | GoalState::Failed);
        a1_bridge::preview_amendment(
            plan,
            &earlier.collect::<Vec<_>>(),
            has_ended,
            catalog,
            rooms,
            now_ms,
        )
    }
}

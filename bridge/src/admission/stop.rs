//! What counts as a stop. A stop is never refused for load, storage, mode, speaker or owner.

use super::{CheckedPlan, Draft, StepSpec};

impl StepSpec {
    /// Its capability is a safety stop. One that is scheduled for later is an ordinary step.
    pub fn is_safety_stop(&self) -> bool {
        self.run_at.is_none() && self.capability().is_some_and(|capability| capability.safety_stop)
    }

    /// A safety stop that waits for nothing. It takes effect as its message arrives, and no pause,
    /// hold or cancel keeps it back.
    pub fn is_immediate_stop(&self) -> bool {
        let waits = !self.links.is_empty() || self.delay_ms > 0 || self.condition.is_some();
        self.is_safety_stop() && !waits && !self.is_compensation
    }
}

impl Draft {
    /// The same as for a spec, before the dependencies have become links.
    pub fn is_immediate_stop(&self) -> bool {
        self.spec.is_immediate_stop() && self.needs.is_empty()
    }
}

impl CheckedPlan {
    /// The message holds safety stops and nothing else.
    pub fn is_stop(&self) -> bool {
        !self.steps.is_empty()
            && self.steps.iter().all(|draft| draft.spec.is_safety_stop())
            && self.compensation.is_empty()
            && self.results.is_empty()
            && !self.is_replan
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::super::{check_form, link};
    use crate::catalog::Catalog;

    #[test]
    #[rustfmt::skip]
    fn what_is_a_stop() {
        let read = json!({"cloud_step_id": "b", "capability": "get_battery"});
        let condition = json!({"path": "battery.low", "op": "==", "value": true});
        // The step's further fields, the message's, and: a safety stop, an immediate one, a message of stops.
        let rows = [
            (json!({}), json!({}), (true, true, true)),
            (json!({"capability": "stop_fan"}), json!({}), (false, false, false)),
            (json!({"run_at_ms": 1_800_000_000_000_u64}), json!({}), (false, false, false)),
            (json!({"delayMs": 1}), json!({}), (true, false, true)),
            (json!({"condition": condition}), json!({}), (true, false, true)),
            (json!({}), json!({"with": read}), (true, true, false)),
            (json!({"depends_on": ["b"]}), json!({"with": read}), (true, false, false)),
            (json!({}), json!({"replan": true}), (true, true, false)),
            (json!({}), json!({"compensation": [read]}), (true, true, false)),
            (json!({}), json!({"step_results": {"c": 1}}), (true, true, false)),
        ];
        for (fields, mut message, expected) in rows {
            let mut step = json!({"cloud_step_id": "a", "capability": "stop_movement"});
            step.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
            message["device_task_requests"] = [step].into_iter().chain(message.get("with").cloned()).collect::<Value>();
            message["cloud_workflow_id"] = json!("w");
            let mut plan = check_form(&serde_json::from_value(message.clone()).unwrap(), &Catalog::builtin(), None).unwrap();
            assert_eq!(plan.steps[0].is_immediate_stop(), expected.1, "{message}");
            link(&[], &mut plan.steps).unwrap();
            let spec = &plan.steps[0].spec;
            assert_eq!((spec.is_safety_stop(), spec.is_immediate_stop(), plan.is_stop()), expected, "{message}");
        }
    }
}

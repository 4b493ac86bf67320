//! The TaskManager port, with the simulator at its far end.

use a1_bridge::DeviceMessage;
use a1_bridge::runner::{Call, CallId};
use a1_sim::{Happening, Output};
use serde_json::{Value, json};

use super::{Arrival, Due, World};
use crate::generate::{chance, pick};
use crate::oracle::Checked;
use crate::scenario::{Cue, Noise};

impl World<'_> {
    pub(super) fn send_call(&mut self, link: u64, call: Call) -> Checked {
        self.note(|| format!("bridge   calls {} {}", call.id.0 % 1000, json!(call.args)));
        self.oracle.call(&call.args, &self.disk)?;
        // No bridge can make up for a port that submits twice to a DeviceAgent that runs both,
        // or that refuses one and runs the other.
        let refuses =
            |(_, cue): &(u64, Cue)| matches!(cue, Cue::Robot(Happening::RefuseNext { .. }));
        let may_repeat = call.args.submission().is_none()
            || (self.scenario.agent.idempotent_submit && !self.scenario.script.iter().any(refuses));
        let noise = self.scenario.device_noise;
        let noise = Noise { repeated: if may_repeat { noise.repeated } else { 0 }, ..noise };
        self.transmit(noise, self.now + 1 + self.now % 7, Due::ToRobot(link, call));
        Ok(())
    }

    /// A withdrawn call may have left already.
    pub(super) fn withdraw(&mut self, id: CallId) {
        if self.rng.bool() {
            self.oracle.has_dropped_call = true;
            self.agenda.retain(|_, due| !matches!(due, Due::ToRobot(_, call) if call.id == id));
        }
    }

    pub(super) fn reach_robot(&mut self, link: u64, call: &Call) -> Checked {
        if self.device_link == Some(link) {
            let wire = self.scenario.catalog().write_call(&call.args);
            self.robot.handle_call(call.id.0.into(), &wire.name, &wire.args.into());
        }
        self.hear_robot()
    }

    pub(super) fn hear_robot(&mut self) -> Checked {
        for entry in self.robot.drain_journal().collect::<Vec<_>>() {
            self.note(|| format!("robot    {}", entry.deed));
            self.oracle.deed(&entry.deed)?;
        }
        let mut at = None;
        while let Some((link, output)) = self.device_link.zip(self.robot.poll_output()) {
            let at = *at.get_or_insert_with(|| self.soon().max(self.lines_until));
            self.lines_until = at;
            let is_garbled = chance(&mut self.rng, self.scenario.garbling);
            let line = if is_garbled { self.garble(&output) } else { to_line(output) };
            let line = DeviceMessage::from_line(line).expect("the bridge reads the simulator");
            // The bridge trusts a DeviceAgent that pushes its context to push each change, in order.
            let is_push = matches!(line, DeviceMessage::Context(_));
            let noise = if is_push { Noise::default() } else { self.scenario.device_noise };
            self.transmit(noise, at, Due::ToBridge(Arrival::Line(link, Box::new(line))));
        }
        Ok(())
    }

    /// Spoils or takes out one field that nothing in the generated plans depends on.
    fn garble(&mut self, output: &Output) -> Value {
        let fields = [
            "/context/air_quality",
            "/ok/air_quality",
            "/context/location",
            "/ok/location",
            "/context/snapshot_ts",
            "/context/movement",
            "/ok/movement",
            "/ok/task_manager/busy",
            "/context/map/editing",
            "/event/stage",
            "/event/reason_params",
            "/event/result/controllerState",
            "/event/result/pose",
            "/ok/tasks/0/reason_params",
        ];
        let mut line = json!(output);
        let present: Vec<_> =
            fields.into_iter().filter(|field| line.pointer(field).is_some()).collect();
        if !present.is_empty()
            && let Some(field) = line.pointer_mut(pick(&mut self.rng, &present))
        {
            *field =
                [json!(null), json!(-7.5), json!([[]]), json!(true)][self.rng.usize(..4)].clone();
            self.fault("fields garbled");
        }
        line
    }

    /// Each call still on its way takes effect now or never.
    pub(super) fn close_device_link(&mut self) -> Checked {
        let Some(link) = self.device_link else { return Ok(()) };
        self.robot.disconnect();
        let calls = self.agenda.extract_if(.., |_, due| matches!(due, Due::ToRobot(..)));
        for (_, due) in calls.collect::<Vec<_>>() {
            if self.rng.bool() {
                self.happen(due)?;
            }
        }
        self.device_link = None;
        let noticed_at = self.soon();
        self.plan(noticed_at, Due::ToBridge(Arrival::DeviceGone(link)));
        Ok(())
    }
}

fn to_line(output: Output) -> Value {
    match output {
        // A long list of tasks is not copied.
        Output::Ok { id, ok } => Value::from_iter([("id", id), ("ok", ok)]),
        other => json!(other),
    }
}

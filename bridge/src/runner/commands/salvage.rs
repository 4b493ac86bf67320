//! A stop is never lost with the message around it.

use super::{Command, Commands, Scene};
use crate::admission::{SalvagedStop, check_form, salvage_stop};
use crate::contract::{Control, Plan};
use crate::runner::model::{Change, Claim, CommandKind, Halt};

/// Carries out the stop in a rejected message, if it holds one. Gives whether that is in force.
pub fn apply_stop_in(text: &str, commands: &mut Commands, scene: &mut Scene<'_>) -> bool {
    match salvage_stop(text, &scene.env.catalog) {
        None => false,
        Some(SalvagedStop::Cancel(control)) => {
            apply_control(CommandKind::Cancel, control, commands, scene)
        }
        Some(SalvagedStop::Pause(control)) => {
            apply_control(CommandKind::Pause, control, commands, scene)
        }
        Some(SalvagedStop::Plan(plan)) => {
            commands.carry_out(&Command::Plan(plan.clone()), scene).is_ok()
                || end_what_it_stops(&plan, commands, scene)
        }
    }
}

/// One that names no workflow is taken for those that have the body.
fn apply_control(
    kind: CommandKind,
    control: Control,
    commands: &mut Commands,
    scene: &mut Scene<'_>,
) -> bool {
    let ids = if control.cloud_workflow_id.is_empty() {
        let on_body =
            scene.workflows.live.iter().filter(|workflow| workflow.body().claim != Claim::None);
        let next = scene.workflows.next_on_body.as_ref();
        let waiting = commands
            .pending_changes()
            .filter_map(Change::workflow)
            .find(|name| Some(&name.key) == next);
        on_body
            .map(|workflow| workflow.head().id.clone())
            .chain(waiting.map(|name| name.id.clone()))
            .collect()
    } else {
        vec![control.cloud_workflow_id.clone()]
    };
    let mut has_stopped = false;
    for cloud_workflow_id in ids {
        let command = Command::Control(kind, Control { cloud_workflow_id, ..control.clone() });
        has_stopped |= commands.carry_out(&command, scene).is_ok();
    }
    has_stopped
}

/// Hundreds of stops are waiting for DeviceAgent, so this one gets no step of its own.
fn end_what_it_stops(plan: &Plan, commands: &mut Commands, scene: &mut Scene<'_>) -> bool {
    let Ok(checked) = check_form(plan, &scene.env.catalog, None) else { return false };
    for stop in checked.steps {
        let change = Change::SafetyStop {
            halt: Halt::by(stop.spec.capabilities()),
            speaker: stop.speaker,
            came_with: None,
        };
        commands.stop_at_once(change, scene.workflows, scene.env);
    }
    true
}

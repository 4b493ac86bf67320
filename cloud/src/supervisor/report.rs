//! Tells the user how a goal ended. It says only what the evidence shows, and needs no planner.

use a1_bridge::catalog::{Capability, Outlives};
use a1_bridge::contract::{Evidence, ReasonCode, Reply, StepState, TaskEvent};
use a1_bridge::{Deed, Room, sentence};

use super::Surroundings;
use super::deliberation::{CONDITION_UNMET, digest};
use crate::step::Step;
use crate::{Goal, GoalState, GoalView};

/// News that waited for a link may arrive at night, when nobody expects it.
const FRESH_MS: u64 = 600_000;
/// In 2020. A robot whose clock is earlier has not set it.
const PLAUSIBLE_MS: u64 = 1_600_000_000_000;
const MOST_SENTENCES: usize = 3;

const LOST: &str = "하던 일이 어떻게 되었는지 알 수 없어요. 필요하시면 다시 말씀해 주세요.";
const GAVE_UP: &str = "그래서 하던 일을 끝냈어요.";
const STOP_UNCONFIRMED: &str = "멈췄는지 확인하지 못했어요. 기기의 정지 버튼을 눌러 주세요.";

/// For the robot to say unasked. `None` if the goal is not over or not a planner's, or if the user
/// has been told already.
pub fn report(goal: &Goal, robot: &Surroundings, now_ms: u64) -> Option<Reply> {
    goal.spoken()?;
    let view = goal.view();
    let ended_at_ms = view.end.as_ref().map(|end| end.ts_ms).filter(|at| *at > PLAUSIBLE_MS);
    if ended_at_ms.is_some_and(|at| now_ms.saturating_sub(at) > FRESH_MS) {
        return None;
    }
    let message = |event: &TaskEvent| Some(event.failure_reason.as_ref()?.user_message.clone());
    let end = view.end.as_ref();
    let sentences = match view.state {
        _ if end.is_some_and(|end| end.stop_confirmed == Some(false)) => {
            vec![STOP_UNCONFIRMED.to_owned()]
        }
        GoalState::Failed if view.lost => vec![LOST.to_owned()],
        GoalState::Failed => match &view.gave_up_on {
            Some(hold) => message(hold).into_iter().chain([GAVE_UP.to_owned()]).collect(),
            None => end.and_then(message).into_iter().collect(),
        },
        GoalState::Cancelled => {
            let by_hand =
                end.filter(|end| end.reason_code == Some(ReasonCode::CANCELLED_ON_DEVICE));
            by_hand.and_then(message).into_iter().collect()
        }
        GoalState::Completed => achievements(goal, &view, robot),
        _ if view.lacks_evidence => achievements(goal, &view, robot)
            .into_iter()
            .chain(shortfall(goal, &view, robot))
            .collect(),
        _ => Vec::new(),
    };
    let say = sentences.join(" ");
    // The same news keeps its id, so that the robot says it once.
    let request_id = digest(&(&view.workflow_id, end.map(|end| &end.event_fingerprint), &say));
    (!say.is_empty()).then(|| Reply { request_id: Some(request_id), say, ..Reply::default() })
}

fn achievements(goal: &Goal, view: &GoalView, robot: &Surroundings) -> Vec<String> {
    let steps: Vec<&Step> = goal.steps().filter(|step| !step.compensation).collect();
    let done = || steps.iter().filter(|step| step.evidence().is_some());
    let is_clouds = |step: &Step| step.deeds.iter().any(Deed::is_cloud_step);
    if let Some(last) = done().next_back().filter(|step| is_clouds(step))
        && let Some(say) = view.step_results.get(&last.id).and_then(|result| result["say"].as_str())
    {
        return vec![say.to_owned()];
    }
    let mut deeds: Vec<_> =
        done().flat_map(|step| step.deeds.iter().map(move |deed| (*step, deed))).collect();
    deeds.retain(|(_, deed)| !unproven(view).any(|it| it == *deed));
    let known = |(step, deed)| Some((step, deed, capability_of(deed, robot)?));
    let mut deeds: Vec<_> = deeds.into_iter().filter_map(known).collect();
    // Reads and the way there are not worth telling, if there is anything else.
    if deeds.iter().any(|(.., capability)| !capability.effect.is_read()) {
        deeds.retain(|(.., capability)| !capability.effect.is_read());
    }
    let last = deeds.len().saturating_sub(1);
    let worth_telling =
        deeds.into_iter().enumerate().filter(|(at, (.., it))| *at == last || !is_journey(it));
    let mut sentences: Vec<_> = worth_telling
        .filter_map(|(_, (step, deed, it))| achievement(step, deed, it, robot))
        .collect();
    sentences.dedup();
    sentences.drain(..sentences.len().saturating_sub(MOST_SENTENCES));
    if steps.iter().any(|step| step.state(view.end.as_ref()) == StepState::Skipped) {
        sentences.push(CONDITION_UNMET.to_owned());
    }
    sentences
}

fn achievement(
    step: &Step,
    deed: &Deed,
    capability: &Capability,
    robot: &Surroundings,
) -> Option<String> {
    let result = step.latest.as_ref().and_then(|event| event.result.as_ref());
    let has_finished =
        result.is_some_and(|result| result.get("outcome").is_some_and(|it| it == "finished"));
    let may_go_on =
        matches!(capability.outlives_task, Outlives::UnlessAwaited | Outlives::IfStoppedLater);
    let templates: &[&str] = match step.evidence()? {
        Evidence::Delivered => return None,
        Evidence::SessionEnded => &["{action} 화면이 닫혔어요."],
        _ if capability.safety_stop => &["멈췄어요."],
        Evidence::Physical if is_journey(capability) && capability.ends_on_station => {
            &["스테이션에 돌아왔어요."]
        }
        Evidence::Physical if is_journey(capability) => &["{room}에 도착했어요.", "도착했어요."],
        _ if may_go_on && !has_finished => {
            &["{room} {action:을} 시작했어요.", "{action:을} 시작했어요."]
        }
        _ if may_go_on => &["{room} {action:을} 마쳤어요.", "{action:을} 마쳤어요."],
        _ => &["{action:을} 마쳤어요."],
    };
    sentence(templates, room_of(deed, robot), Some(&capability.label))
}

fn unproven(view: &GoalView) -> impl Iterator<Item = &Deed> {
    view.effects.iter().filter(|effect| !effect.proven).flat_map(|effect| &effect.deeds)
}

/// A step that a condition has ruled out is told with the achievements.
fn shortfall(goal: &Goal, view: &GoalView, robot: &Surroundings) -> Option<String> {
    let skipped = goal.steps().filter(|step| step.state(view.end.as_ref()) == StepState::Skipped);
    let skipped: Vec<_> = skipped.flat_map(|step| &step.deeds).collect();
    let last = unproven(view).filter(|deed| !skipped.contains(deed)).last();
    if last.is_none() && !skipped.is_empty() {
        return None;
    }
    let templates = [
        "{room} {action:은} 끝난 것을 확인하지 못했어요.",
        "{action:은} 끝난 것을 확인하지 못했어요.",
        "요청하신 일이 끝난 것을 확인하지 못했어요.",
    ];
    let label = last.and_then(|deed| capability_of(deed, robot)).map(|it| it.label.as_str());
    sentence(&templates, last.and_then(|deed| room_of(deed, robot)), label)
}

fn is_journey(capability: &Capability) -> bool {
    capability.activity.as_deref() == Some("movement")
        && (capability.ends_in_its_room || capability.ends_on_station)
}

fn capability_of<'a>(deed: &Deed, robot: &'a Surroundings) -> Option<&'a Capability> {
    robot.catalog.capabilities().map(AsRef::as_ref).find(|it| it.name == deed.capability)
}

/// In the map's own spelling, if the deed has just one.
fn room_of<'a>(deed: &Deed, robot: &'a Surroundings) -> Option<&'a str> {
    let mut rooms = deed.target.values().filter_map(|value| value.as_array()).flatten();
    let only = rooms.next().filter(|_| rooms.next().is_none())?;
    Some(&Room::find(robot.rooms.as_deref()?, only.as_str()?)?.name)
}

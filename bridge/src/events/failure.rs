//! From a reason code to its `failure_reason`.

use super::particle;
use crate::catalog::{Capability, Catalog, FailureText, normalise_name};
use crate::contract::{FailureReason, ReasonCode, Rejection};

/// What a failure is about.
#[derive(Default)]
pub(crate) struct Subject<'a> {
    pub step_id: Option<&'a str>,
    pub capability: Option<&'a Capability>,
    pub purpose: Option<&'a str>,
    pub room: Option<&'a str>,
    pub area: Option<&'a str>,
}

pub(crate) fn explain(
    catalog: &Catalog,
    code: &ReasonCode,
    subject: &Subject<'_>,
) -> FailureReason {
    let blank = FailureText::default();
    let text = catalog.failure(code).unwrap_or(&blank);
    let value = |name: &str| match name {
        "room" => subject.room.and_then(speakable),
        "area" => subject.area.and_then(speakable),
        "action" => subject.capability.and_then(|it| speakable(&it.label)),
        _ => None,
    };
    FailureReason {
        ux_reason_code: text.ux.clone(),
        category: text.category.clone(),
        user_message: text.say.iter().find_map(|it| fill(it, value)).unwrap_or_default(),
        raw_reason_code: code.clone(),
        step_id: subject.step_id.map(str::to_owned),
        task_method: subject.capability.map(|it| it.device_method.clone()),
        step_purpose: subject.purpose.map(str::to_owned),
        target_name: subject.room.map(str::to_owned),
        replan_action: text.replan.clone(),
        retryable: text.retryable,
        recoverability: text.recoverability.clone(),
        suggested_action: text.suggest.clone(),
    }
}

/// The first template whose `{room}` and `{action}` can be said, filled as a failure's `say` is.
pub fn sentence(templates: &[&str], room: Option<&str>, action: Option<&str>) -> Option<String> {
    let value = |name: &str| speakable(if name == "room" { room } else { action }?);
    templates.iter().find_map(|template| fill(template, value))
}

/// A name that a robot can say: not an id, a key or markup.
fn speakable(name: &str) -> Option<String> {
    let name = normalise_name(name);
    let is_plain = name.chars().all(|it| it.is_alphanumeric() || " ()'-·".contains(it));
    (is_plain && name.contains(char::is_alphabetic) && name.chars().count() <= 40).then_some(name)
}

fn fill(template: &str, value: impl Fn(&str) -> Option<String>) -> Option<String> {
    let mut parts = template.split('{');
    let mut sentence = parts.next()?.to_owned();
    for part in parts {
        let (placeholder, rest) = part.split_once('}')?;
        let (name, wanted) =
            placeholder.split_once(':').map_or((placeholder, None), |(name, it)| (name, Some(it)));
        let word = value(name)?;
        let particle = wanted.map_or(Some(""), |it| particle::after(&word, it))?;
        sentence.extend([&word, particle, rest]);
    }
    Some(sentence)
}

/// Each template can be filled, and the last one always.
pub(crate) fn check_templates(templates: &[String]) -> Result<(), String> {
    let any = |name: &str| ["room", "area", "action"].contains(&name).then(String::new);
    if let Some(broken) = templates.iter().find(|it| fill(it, any).is_none()) {
        return Err(format!("{broken:?} has an unknown placeholder or particle"));
    }
    match templates.last().and_then(|it| fill(it, |_| None)) {
        Some(_) => Ok(()),
        None => Err("the last sentence must have no placeholder".to_owned()),
    }
}

/// The `failure_reason` of a rejection's receipt, with its sentence for the user.
pub fn explain_rejection(rejection: &Rejection, catalog: &Catalog) -> FailureReason {
    let about = rejection.about.as_deref();
    let subject = Subject {
        step_id: rejection.step_id.as_deref(),
        capability: about.and_then(|(name, _)| catalog.capability(name)).map(AsRef::as_ref),
        purpose: about.and_then(|(_, purpose)| purpose.as_deref()),
        room: rejection.room.as_deref(),
        area: None,
    };
    explain(catalog, &rejection.code, &subject)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn say(code: &str, room: &str) -> String {
        let subject = Subject { room: Some(room), area: Some("복도"), ..Subject::default() };
        explain(&Catalog::builtin(), &code.into(), &subject).user_message
    }

    #[test]
    fn a_room_is_named_only_if_it_can_be_said() {
        assert_eq!(
            say("PATH_BLOCKED", "안방"),
            "안방으로 가는 길이 막혀 있어요. 복도를 확인해 주세요."
        );
        for unspeakable in ["6", "living_room", "<b>방</b>", "{area}"] {
            assert_eq!(
                say("PATH_BLOCKED", unspeakable),
                "가는 길이 막혀 있어요. 길을 확인해 주세요."
            );
        }
    }

    #[test]
    fn every_code_has_its_own_korean_text() {
        let catalog = Catalog::builtin();
        for code in ReasonCode::REJECTIONS.iter().chain(ReasonCode::OUTCOMES) {
            let reason = explain(&catalog, code, &Subject::default());
            assert!(reason.user_message.ends_with(['.', '?']), "{code}");
            assert!(!reason.user_message.contains(|it: char| it.is_ascii_alphabetic()), "{code}");
            assert_eq!(reason.ux_reason_code == "DEVICE_ERROR", *code == ReasonCode::DEVICE_ERROR);
        }
        assert_eq!(say("E_1234", "거실"), say("DEVICE_ERROR", "거실"));
    }
}

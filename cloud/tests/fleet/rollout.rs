use a1_bridge::Catalog;
use a1_cloud::{Catalogs, Configuration, Misconfigured, Standing};
use proptest::prelude::*;
use serde_json::Value;

use crate::{Rig, hello, receipt};

const HOUR_MS: u64 = 3_600_000;

fn configuration(version: u64) -> Configuration {
    let vocabulary = format!("[tokens.sk_v{version}]\ncapability = \"clean\"");
    Configuration { version, vocabulary, ..Configuration::default() }
}

impl Rig {
    fn online() -> Self {
        let mut rig = Self::default();
        rig.hear(1, &hello(0));
        rig
    }

    fn set(&mut self, version: u64) {
        self.robot.member.configure(&configuration(version)).unwrap();
    }

    fn sent_after(&mut self, ms: u64) -> Vec<u64> {
        self.wait(ms, "configure").iter().map(|it| it["version"].as_u64().unwrap()).collect()
    }

    /// Answers the one that is due, and gives its version.
    fn answer(&mut self, connection: u64, answer: &str) -> Value {
        let command = self.wait(0, "configure").remove(0);
        self.hear(connection, &receipt(&command, answer));
        command["version"].clone()
    }

    fn taught(&self) -> Vec<String> {
        let catalog = Catalogs::new(Catalog::builtin()).of(&self.robot.member);
        let names = catalog.tokens().map(|(name, _)| name.to_owned());
        names.filter(|name| name.starts_with("sk_v")).collect()
    }
}

#[test]
fn it_waits_for_the_robot_and_is_repeated_until_its_receipt() {
    let mut rig = Rig::default();
    rig.set(3);
    assert_eq!((rig.sent_after(HOUR_MS), rig.view().standing), (vec![], Standing::Behind));
    rig.hear(1, &hello(0));
    let sent = [0, 4_999, 1].map(|ms| rig.sent_after(ms));
    assert_eq!(sent, [vec![3], vec![], vec![3]]);
    rig.robot.note_closed("c1", 1);
    assert_eq!(rig.robot.due_at_ms(), None);
    rig.hear(2, &hello(0));
    assert_eq!(rig.answer(2, "accepted"), 3);
    assert_eq!((rig.sent_after(HOUR_MS), rig.view().standing), (vec![], Standing::Current));
}

#[test]
fn a_full_disk_is_tried_less_and_less_often() {
    let mut rig = Rig::online();
    rig.set(1);
    let mut tries = 0;
    for _ in 0..3600 {
        for command in rig.wait(1000, "configure") {
            rig.hear(1, &receipt(&command, "STORAGE_UNAVAILABLE"));
            tries += 1;
        }
    }
    let view = rig.view();
    assert_eq!((tries, view.standing, rig.taught()), (18, Standing::Behind, vec![]));
    assert_eq!(view.cause.unwrap().reason_code.as_str(), "STORAGE_UNAVAILABLE");
    rig.now_ms += HOUR_MS;
    rig.answer(1, "accepted");
    assert_eq!((rig.view().standing, rig.view().cause), (Standing::Current, None));
}

#[test]
fn a_refusal_stands_until_the_robot_changes_or_the_operator_insists() {
    let mut rig = Rig::online();
    rig.set(1);
    rig.answer(1, "MODE_RESTRICTED");
    rig.hear(1, &hello(0));
    rig.hear(2, &hello(0));
    assert_eq!((rig.sent_after(HOUR_MS), rig.view().standing), (vec![], Standing::Refused));
    assert_eq!(rig.view().cause.unwrap().detail, "why");

    rig.set(1);
    assert_eq!(rig.answer(2, "MODE_RESTRICTED"), 1);
    let mut updated = hello(0);
    updated["bridge_version"] = "0.2.0".into();
    rig.hear(3, &updated);
    assert_eq!(rig.sent_after(0), [1]);
}

#[test]
fn a_robot_that_is_provisioned_anew_gets_the_last_good_one_back() {
    let mut rig = Rig::online();
    rig.set(1);
    rig.answer(1, "accepted");
    rig.hear(1, &hello(1));
    rig.set(2);
    assert_eq!(rig.taught(), ["sk_v2"]);
    rig.answer(1, "INVALID_MESSAGE");
    assert_eq!(rig.taught(), ["sk_v1"]);

    rig.hear(2, &hello(0));
    assert_eq!([rig.answer(2, "INVALID_MESSAGE"), rig.answer(2, "accepted")], [2, 1]);
    rig.hear(2, &hello(1));
    assert_eq!((rig.sent_after(HOUR_MS), rig.taught()), (vec![], vec!["sk_v1".to_owned()]));
    assert_eq!((rig.view().standing, rig.view().config_version), (Standing::Refused, 1));
}

#[test]
fn a_version_from_elsewhere_is_ahead_even_under_the_same_number() {
    for has in [5, 9] {
        let mut rig = Rig::default();
        rig.set(5);
        rig.hear(1, &hello(has));
        assert_eq!((rig.sent_after(HOUR_MS), rig.view().standing), (vec![], Standing::Ahead));
        assert!(rig.taught().is_empty());
    }
}

#[test]
fn an_older_bridge_is_sent_nothing_until_it_is_updated() {
    let (mut rig, mut older) = (Rig::default(), hello(0));
    older.as_object_mut().unwrap().retain(|name, _| name != "catalog_hash");
    rig.set(1);
    rig.hear(1, &older);
    assert_eq!((rig.robot.due_at_ms(), rig.view().standing), (None, Standing::Unsupported));
    assert!(rig.taught().is_empty());
    rig.hear(2, &hello(0));
    assert_eq!(rig.sent_after(0), [1]);
}

#[test]
fn a_version_never_means_two_things() {
    let mut rig = Rig::online();
    rig.set(2);
    let mut set = |it: Configuration| rig.robot.member.configure(&it).unwrap_err();
    let used = Misconfigured::VersionUsed { newest: 2 };
    assert_eq!(set(configuration(1)), used);
    assert_eq!(set(Configuration { version: 2, ..configuration(3) }), used);
    assert_eq!(set(configuration(0)), Misconfigured::VersionOutOfRange);
    let large = Configuration { vocabulary: "#".repeat(200_000), ..configuration(3) };
    assert!(matches!(set(large), Misconfigured::TooLarge { .. }));
}

proptest! {
    /// The robot took version 1, was provisioned anew, and may have taken it again.
    #[test]
    fn handlers_may_run_in_any_order(
        order in Just((0..6).collect::<Vec<usize>>()).prop_shuffle(),
        has_it_again: bool,
    ) {
        let mut rig = Rig::online();
        rig.set(1);
        let accepted = receipt(&rig.wait(0, "configure")[0], "accepted");
        let messages = [(1, hello(0)), (1, accepted.clone()), (1, hello(1)), (2, hello(0)), (2, accepted), (2, hello(1))];
        for at in order.into_iter().filter(|at| has_it_again || *at < 4) {
            rig.hear(messages[at].0, &messages[at].1);
        }
        let (version, view) = (u64::from(has_it_again), rig.view());
        prop_assert_eq!(view.config_version, version);
        prop_assert_eq!(view.versions.unwrap().catalog_hash, Some(format!("h{version}")));
        prop_assert_eq!(rig.robot.hello.as_ref().unwrap().config_version, version);
        prop_assert_eq!(rig.sent_after(HOUR_MS).is_empty(), has_it_again);
    }
}

use a1_faults::{Scenario, record};
use a1_replay::replay;
use a1_sim::Dialect;

/// Gives how many outputs were compared, and how many recordings began inside a workflow.
fn replay_seeds(dialect: Dialect, seeds: std::ops::Range<u64>) -> (usize, usize) {
    let (mut outputs, mut wrapped) = (0, 0);
    for seed in seeds {
        let scenario = Scenario::new(seed, dialect);
        // The small buffer wraps many times, so that its recordings begin at all kinds of states.
        let (buffer_bytes, every_turns) =
            if seed % 4 == 0 { (usize::MAX, u64::MAX) } else { (64 * 1024, 60) };
        for recording in record(&scenario, buffer_bytes, every_turns) {
            let played = replay(&recording, Some(scenario.catalog())).unwrap();
            assert!(played.difference.is_none(), "seed {seed}: {:#?}", played.difference);
            assert_eq!(played.unplayed_turns, 0, "seed {seed}");
            outputs += played.same_outputs;
            wrapped += usize::from(
                played.timeline.first().is_some_and(|it| it.text.contains("steps to go")),
            );
        }
    }
    (outputs, wrapped)
}

#[test]
fn runs_on_the_assumed_device_agent_replay_to_the_same_outputs() {
    let (outputs, wrapped) = replay_seeds(Dialect::Assumed, 0..500);
    assert!(outputs > 50_000 && wrapped > 500, "{outputs} outputs, {wrapped} wrapped");
    println!("{outputs} outputs, {wrapped} wrapped");
}

#[test]
fn runs_on_the_second_device_agent_replay_to_the_same_outputs() {
    let (outputs, wrapped) = replay_seeds(Dialect::Sources, 500..1_000);
    assert!(outputs > 50_000 && wrapped > 500, "{outputs} outputs, {wrapped} wrapped");
    println!("{outputs} outputs, {wrapped} wrapped");
}

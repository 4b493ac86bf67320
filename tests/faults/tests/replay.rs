use a1_faults::{Scenario, record};
use a1_replay::replay;
use a1_sim::Dialect;

fn replay_seeds(dialect: Dialect, seeds: std::ops::Range<u64>) {
    let (mut whole_runs, mut outputs, mut wrapped) = (0, 0, 0);
    for seed in seeds {
        let scenario = Scenario::new(seed, dialect);
        // The small buffer wraps many times, so that its recordings begin at all kinds of states.
        let (buffer_bytes, every_turns) =
            if seed % 4 == 0 { (1 << 20, u64::MAX) } else { (48 * 1024, 80) };
        let mut is_whole = true;
        for recording in record(&scenario, buffer_bytes, every_turns) {
            let played = replay(&recording, Some(scenario.catalog())).unwrap();
            assert!(played.difference.is_none(), "seed {seed}: {:#?}", played.difference);
            is_whole &= played.unplayed_turns == 0;
            outputs += played.same_outputs;
            wrapped += usize::from(
                played.timeline.first().is_some_and(|it| it.text.contains("steps to go")),
            );
        }
        whole_runs += usize::from(is_whole);
    }
    // A few runs get hundreds of commands at once, which is more than a recording holds.
    assert!(
        whole_runs >= 500 && outputs > 25_000 && wrapped > 250,
        "{whole_runs} {outputs} {wrapped}"
    );
    println!(
        "{whole_runs} whole runs, {outputs} outputs, {wrapped} recordings that begin in a workflow"
    );
}

#[test]
fn runs_on_the_assumed_device_agent_replay_to_the_same_outputs() {
    replay_seeds(Dialect::Assumed, 0..505);
}

#[test]
fn runs_on_the_second_device_agent_replay_to_the_same_outputs() {
    replay_seeds(Dialect::Sources, 505..1_010);
}

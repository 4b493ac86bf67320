use a1_faults::{Scenario, Tally, explain, run, search};
use a1_sim::Dialect;

/// Two halves at once. Panics with the timeline of the first seed that fails.
fn tally_of(dialect: Dialect, seeds: u64) -> Tally {
    let halves = [0..seeds / 2, seeds / 2..seeds].map(|seeds| {
        std::thread::spawn(move || search(dialect, seeds, |_, failures| failures.is_empty()))
    });
    let mut whole = Tally::default();
    for half in halves {
        let (tally, failures) = half.join().unwrap();
        if let Some(failure) = failures.first() {
            eprintln!("seed {}: {}", failure.seed, failure.violation);
            assert_ne!(failure.violation.check, "a pass never settles");
            panic!("{}", explain(dialect, failure.seed));
        }
        whole.add(&tally);
    }
    assert!(whole.get("ended as completed") > whole.get("seeds"), "{whole}");
    whole
}

#[test]
fn no_seed_breaks_an_invariant_on_the_second_device_agent() {
    let tally = tally_of(Dialect::Sources, 1_000);
    for what in [
        "crashes",
        "DeviceAgent restarts",
        "outcomes unknown",
        "stops confirmed",
        "listeners dropped",
    ] {
        assert!(tally.get(what) > 0, "no {what} in\n{tally}");
    }
}

#[test]
fn no_seed_breaks_an_invariant() {
    let tally = tally_of(Dialect::Assumed, 2_000);
    // A run in which nothing goes wrong, or nothing gets done, would pass as well.
    let expected = [
        "crashes",
        "power cuts",
        "commits in flight written",
        "commits in flight not written",
        "unsynced commits undone",
        "commits failed",
        "steps sent ahead of their sync",
        "power cuts before a sync",
        "crashes before a sync",
        "plans refused for storage",
        "replans refused for storage",
        "compensation refused for storage",
        "results refused for storage",
        "pauses refused for storage",
        "resumes refused for storage",
        "speaker updates refused for storage",
        "messages lost",
        "messages repeated",
        "messages late",
        "cloud links dropped",
        "device links dropped",
        "DeviceAgent restarts",
        "other apps' tasks",
        "suspends",
        "wall-clock jumps",
        "repeats answered as duplicates",
        "steps rightly run again",
        "compensation steps run",
        "outcomes unknown",
        "stops confirmed",
        "stops unconfirmed",
        "presses of the button",
        "other apps' stops",
        "stops salvaged",
        "moves that ended in another room",
        "activities' ends reported",
        "fields garbled",
        "listeners dropped",
        "mode changes",
        "crashes on a full disk",
        "ended as failed",
        "ended as cancelled",
    ];
    for what in expected {
        assert!(tally.get(what) > 0, "no {what} in\n{tally}");
    }
}

#[test]
fn a_seed_replays_exactly() {
    for seed in 0..10 {
        let [first, second] =
            [(); 2].map(|()| run(&Scenario::new(seed, Dialect::Assumed), true).timeline);
        assert!(first.len() > 20);
        assert_eq!(first, second);
    }
}

#[test]
fn seeds_with_rare_races_pass() {
    for seed in [
        4_800, 5_693, 9_592, 13_067, 16_648, 17_696, 30_777, 39_402, 40_628, 44_456, 54_192,
        60_192, 70_149, 75_304, 90_226, 126_291, 142_516, 153_969, 174_209, 175_364, 183_164,
        203_939, 216_496,
    ] {
        assert!(search(Dialect::Assumed, seed..seed + 1, |_, _| true).1.is_empty(), "seed {seed}");
    }
    for seed in [18_790, 20_584, 30_346, 31_193, 38_149, 41_408] {
        assert!(search(Dialect::Sources, seed..seed + 1, |_, _| true).1.is_empty(), "seed {seed}");
    }
}

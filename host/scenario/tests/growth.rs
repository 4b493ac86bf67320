//! Ten times the beats cost about ten times the work. Allocations stand for the work, because
//! their count does not depend on how busy the machine is.

/// `{N}` in the beat stands for its number.
fn allocations(beat: &str, beats: usize) -> u64 {
    let mut text = "[[scenario]]\nname = 'long'\n".to_owned();
    for number in 1..=beats {
        text += &format!("[[scenario.then]]\n{}\n", beat.replace("{N}", &number.to_string()));
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(file.path(), text).unwrap();
    let scenario = a1_scenario::load(file.path()).unwrap().remove(0);
    allocation_counter::measure(|| assert_eq!(scenario.play().differences(), [""; 0])).count_total
}

#[track_caller]
fn assert_grows_evenly(beat: &str) {
    // The first run also builds the catalog.
    allocations(beat, 1);
    let (short, long) = (allocations(beat, 30), allocations(beat, 300));
    assert!(long <= 12 * short, "{short} became {long}");
}

#[test]
fn ended_tasks_do_not_slow_later_beats() {
    assert_grows_evenly(
        "cloud.cloud_workflow_id = 'w{N}'
        steps = [{ id = 's', capability = 'stop_movement' }]
        upstream = ['accepted', 'w{N}: s STARTED', 'w{N}: s COMPLETED', 'w{N}: WORKFLOW_COMPLETED']
        did = ['stopMovement']
        state.moving = false",
    );
}

#[test]
fn ended_goals_do_not_slow_later_turns() {
    assert_grows_evenly(
        "turn.utterance = '멈춰'
        answers = [{ say = '네.', steps = [{ id = 's', route = 'ODL', capability = 'stop_movement' }] }]
        upstream = ['turn', 'accepted', 'wf_t1-{N}: s STARTED', 'wf_t1-{N}: s COMPLETED', 'wf_t1-{N}:']
        did = ['stopMovement']
        asked = ['turn']
        said = ['answered', 'unprompted']",
    );
}

//! `--update` writes what happened, and nothing else.

use std::{
    fs::{self, Permissions},
    os::unix::fs::{MetadataExt, PermissionsExt, symlink},
};

mod command;

const HEAD: &str = "ignore = ['signal']\n[[scenario]]\nname = '안방으로'\n";
const STEPS: &str = "steps = [{ id = 'go', capability = 'move', params.position = '안방' }]";
const UPSTREAM: &str =
    r#"upstream = ["accepted", "go STARTED", "go COMPLETED", "WORKFLOW_COMPLETED"]"#;
const DID: &str = r#"did = ["setMoveTo", "went 안방"]"#;
const SOURCES_CATALOG: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/catalogs/sources.toml");
const ON_SOURCES: [&str; 4] = ["--dialect", "sources", "--catalog", SOURCES_CATALOG];

struct Updated {
    text: String,
    printed: String,
    passes: bool,
}

/// Also checks that a plain run then agrees, and that a second update writes nothing.
fn update(text: &str, options: &[&str]) -> Updated {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("a.toml");
    fs::write(&file, text).unwrap();
    let updating = [&["--update"], options].concat();
    let (printed, error) = command::run(&file, &updating);
    let (text, inode) = (fs::read_to_string(&file).unwrap(), file.metadata().unwrap().ino());
    assert_eq!(command::run(&file, options).1, error, "{text}");
    assert_eq!(command::run(&file, &updating).1, error, "{text}");
    assert_eq!(
        (&fs::read_to_string(&file).unwrap(), file.metadata().unwrap().ino()),
        (&text, inode)
    );
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    Updated { text, passes: error.is_none(), printed: printed + &error.unwrap_or_default() }
}

fn moving(expectations: &str) -> String {
    format!("{HEAD}[[scenario.then]]\n{STEPS}\nwait_s = 60\n{expectations}")
}

/// As Unix saves it, and as Notepad does: a byte order mark, CRLF and no last line end.
#[track_caller]
fn assert_becomes(before: &str, after: &str, options: &[&str]) {
    let forms: [fn(&str) -> String; 2] =
        [|text| format!("{text}\n"), |text| format!("\u{feff}{}", text.replace('\n', "\r\n"))];
    for saved in forms {
        let updated = update(&saved(before), options);
        assert_eq!(updated.text, saved(after), "{}", updated.printed);
        assert!(updated.passes && updated.printed.contains("updated "), "{}", updated.printed);
    }
}

#[track_caller]
fn assert_refused(text: &str, options: &[&str], reason: &str) {
    let updated = update(text, options);
    assert_eq!(updated.text, text);
    assert!(
        !updated.passes && updated.printed.contains(&format!("not updated: {reason}")),
        "{}",
        updated.printed
    );
}

#[test]
fn missing_keys_follow_the_beats_last_key() {
    let rest = "\n\n# The next beat.\n[[scenario.then]]";
    assert_becomes(
        &moving(&format!("  any_order = false # why{rest}")),
        &moving(&format!("  any_order = false # why\n  {DID}\n  {UPSTREAM}{rest}")),
        &[],
    );
}

#[test]
fn a_list_keeps_its_layout_its_comments_and_what_holds() {
    for (before, after) in [
        ("['went']", "['setMoveTo', 'went']"),
        ("[ 'setMoveTo  !x' ] # a, b", "[ 'setMoveTo  !x', 'went 안방' ] # a, b"),
        ("['x', 'setMoveTo', 'y', 'went', 'z']", "['setMoveTo', 'went']"),
        ("[]", r#"["setMoveTo", "went 안방"]"#),
        ("[ # none\n]", "[ # none\n    \"setMoveTo\",\n    \"went 안방\",\n]"),
        ("[\n\t'setMoveTo' # a, b\n]", "[\n\t'setMoveTo', # a, b\n\t'went 안방'\n]"),
        (
            "[\n  # above\n  'went at~안', # beside\n  'setMoveTo', # first\n]",
            "[\n  'setMoveTo', # first\n  # above\n  'went at~안', # beside\n]",
        ),
        (
            "[\n  'setMoveTo',\n  # 위\n  'gone', # 옆\n  'went',\n  # end\n]",
            "[\n  'setMoveTo',\n  # 위\n  # 옆\n  'went',\n  # end\n]",
        ),
        ("['went', # last\n 'setMoveTo']", "[\n 'setMoveTo',\n 'went' # last\n]"),
        (
            "['setMoveTo position=거실 step~g !workflow x=1', 'halted at=안방 x=1']",
            "['setMoveTo position=안방 step~g workflow=wf !x', 'went 안방 at=안방']",
        ),
    ] {
        let with = |did| moving(&format!("did = {did}\n{UPSTREAM}"));
        assert_becomes(&with(before), &with(after), &[]);
    }
}

#[test]
fn the_authors_order_between_kinds_of_message_stays() {
    let with = |list| moving(&format!("{DID}\nupstream = {list}"));
    assert_becomes(
        &with("['go STARTED', 'WORKFLOW_COMPLETED', 'accepted']"),
        &with("['go STARTED', 'go COMPLETED', 'WORKFLOW_COMPLETED', 'accepted']"),
        &[],
    );
}

#[test]
fn a_sentence_is_checked_word_by_word() {
    let turn = |said| {
        format!("{HEAD}[[scenario.then]]\nturn.utterance = '거실로 가'\nupstream = ['{said}']")
    };
    assert_becomes(&turn("turn utterance=x"), &turn("turn utterance~거실로 utterance~가"), &[]);
}

#[test]
fn state_is_updated_in_each_spelling() {
    for state in [
        "state = { room = 'ROOM', moving = MOVING, on_station = false }",
        "state.room = 'ROOM' # here\nstate.moving = MOVING",
        "[scenario.then.state]\nmoving = MOVING\nroom = 'ROOM'",
    ] {
        let with = |did: &str, room, is_moving| {
            moving(&format!(
                "{UPSTREAM}\n{did}\n{}",
                state.replace("ROOM", room).replace("MOVING", is_moving)
            ))
        };
        assert_becomes(&with(DID, "거실", "true"), &with(DID, "안방", "false"), &[]);
    }
}

#[test]
fn inline_beats_get_inline_keys() {
    let with =
        |first: &str, second: &str| format!("{HEAD}then = [{{ {STEPS}{first} }}, {{{second}}}]");
    let updated = update(&with("", ""), &[]);
    let first = r#", did = ["setMoveTo", "departed 안방"], upstream = ["accepted", "go STARTED"]"#;
    assert_eq!(updated.text, with(first, ""), "{}", updated.printed);
}

#[test]
fn only_the_chosen_scenarios_change() {
    let other = "\n[[scenario]]\nname = 'other'\nthen = [{ did = ['wrong'] }]";
    let (before, after) = (moving(UPSTREAM) + other, moving(&format!("{UPSTREAM}\n{DID}")) + other);
    assert_becomes(&before, &after, &["--only", "안방"]);
}

#[test]
fn a_scenario_that_cannot_be_played_is_left_and_the_others_are_updated() {
    let broken = moving("did = ['wrong']\n[[scenario.then]]\nbridge = ['start']\n");
    assert_refused(&broken, &[], "the scenario could not be played");
    let with = |did| format!("{broken}[[scenario]]\nname = 'other'\nthen = [{{ did = [{did}] }}]");
    let updated = update(&with("'wrong'"), &[]);
    assert_eq!((updated.text, updated.passes), (with(""), false));
}

#[test]
fn what_cannot_be_written_is_named_and_the_rest_is_updated() {
    let updated = update(&moving(&format!("{UPSTREAM}\nstate.rom = '안방'")), &[]);
    assert_eq!(updated.text, moving(&format!("{UPSTREAM}\nstate.rom = '안방'\n{DID}")));
    assert!(
        !updated.passes
            && updated.printed.contains("not updated: then 1: state: the state has no rom")
    );

    let commented = moving(&format!("{UPSTREAM}\n{DID}\nstate.blocked = [ # why\n'안방']"));
    assert_refused(&commented, &[], "then 1: state: the comments inside blocked");
    let odd_id = moving(DID).replace("'go'", "'a=b'");
    assert_refused(&odd_id, &[], "then 1: upstream: no expected line can describe `a=b STARTED`");
}

#[test]
fn the_second_device_agent_writes_only_its_own_keys() {
    let shared = format!("{UPSTREAM}\ndid = ['setMoveTo step=go'] # shared");
    let did = r#"did = ["setMoveTo step=go", "went 안방"]"#;
    for (before, after) in [
        ("", format!("\nsources.{did}")),
        ("\nsources.did = ['went']", "\nsources.did = ['setMoveTo', 'went']".to_owned()),
        ("\nsources.any_order = true", format!("\nsources.any_order = true\nsources.{did}")),
        ("\nsources = {}", format!("\nsources = {{{did}}}")),
        ("\n[scenario.then.sources] # own", format!("\n[scenario.then.sources] # own\n{did}")),
    ] {
        assert_becomes(
            &moving(&(shared.clone() + before)),
            &moving(&(shared.clone() + &after)),
            &ON_SOURCES,
        );
    }
    let state = moving(&format!("{UPSTREAM}\n{DID}\nstate.moving = true"));
    assert_refused(&state, &ON_SOURCES, "then 1: state: both DeviceAgents share");
}

#[test]
fn a_scenario_on_its_own_device_agent_updates_the_shared_keys() {
    let own = format!("{UPSTREAM}\nsources.did = ['other']");
    assert_becomes(&moving(&own), &moving(&format!("{own}\n{DID}")), &[]);

    let on_sources = |text: String| {
        text.replace(
            "name =",
            &format!("home.agent.dialect = 'sources'\ncatalog_file = '{SOURCES_CATALOG}'\nname ="),
        )
    };
    assert_becomes(
        &on_sources(moving(UPSTREAM)),
        &on_sources(moving(&format!("{UPSTREAM}\n{DID}"))),
        &[],
    );
}

#[test]
fn a_catalog_does_not_spoil_a_scenario_that_passes_without_it() {
    let catalog = tempfile::NamedTempFile::new().unwrap();
    fs::write(&catalog, "[methods.setMoveTo]\ndevice_name = 'goTo'").unwrap();
    let options = ["--catalog", catalog.path().to_str().unwrap()];
    assert_refused(&moving(&format!("{UPSTREAM}\n{DID}")), &options, "it passes without --catalog");
}

#[test]
fn a_link_and_the_permissions_stay_and_a_read_only_file_is_not_written() {
    let folder = tempfile::tempdir().unwrap();
    let (file, link) = (folder.path().join("file"), folder.path().join("link.toml"));
    fs::write(&file, moving(UPSTREAM)).unwrap();
    symlink(&file, &link).unwrap();

    fs::set_permissions(&file, Permissions::from_mode(0o440)).unwrap();
    let (printed, error) = command::run(&link, &["--update"]);
    assert!(error.is_some() && printed.contains("it is read-only"), "{printed}");
    assert_eq!(fs::read_to_string(&file).unwrap(), moving(UPSTREAM));

    fs::set_permissions(&file, Permissions::from_mode(0o640)).unwrap();
    assert_eq!(command::run(&link, &["--update"]).1, None);
    assert!(link.is_symlink() && fs::read_to_string(&file).unwrap().contains(DID));
    assert_eq!(file.metadata().unwrap().mode() & 0o777, 0o640);
}

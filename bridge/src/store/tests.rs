use std::fs;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};

use proptest::prelude::*;
use proptest::test_runner::{RngAlgorithm, RngSeed, TestRng};
use tempfile::{TempDir, tempdir};

use super::directory::{CURRENT, DAMAGED};
use super::disk::{DATABASE, JOURNAL};
use super::journal::{CAPACITY, FIRST_RECORD};
use super::marker::MARKER;
use super::record::{Header, Record};
use super::*;

fn put(key: &str, value: &[u8], sync: bool) -> Batch {
    Batch { changes: [(key.into(), Some(value.into()))].into(), sync, ..Batch::default() }
}

fn open(home: &TempDir) -> (DiskStore, bool) {
    StateDirectory::new(home.path()).open().unwrap()
}

fn file(home: &TempDir, name: &str) -> PathBuf {
    home.path().join(CURRENT).join(name)
}

fn keys(store: &DiskStore) -> Vec<String> {
    let records = store.reader().scan(b"", b"~", usize::MAX).unwrap();
    records.into_iter().map(|(key, _)| String::from_utf8(key).unwrap()).collect()
}

fn overwrite(path: &Path, offset: usize, bytes: &[u8]) {
    let file = fs::File::options().write(true).open(path).unwrap();
    file.write_all_at(bytes, offset as u64).unwrap();
}

/// `a` is in the database; `b` and `c` are only in the journal.
fn crashed_store(sync: bool) -> TempDir {
    let home = tempdir().unwrap();
    let (mut store, _) = open(&home);
    store.commit(put("a", b"first value", true), &|| ()).unwrap();
    store.close().unwrap();
    let (mut store, _) = open(&home);
    store.commit(put("b", b"2", sync), &|| ()).unwrap();
    store.commit(put("c", b"3", sync), &|| ()).unwrap();
    home
}

#[test]
fn commits_survive_a_crash() {
    let (store, state_lost) = open(&crashed_store(true));
    assert_eq!((keys(&store), state_lost), (vec!["a".into(), "b".into(), "c".into()], false));
}

#[test]
fn the_directory_is_private_and_has_one_user() {
    let home = tempdir().unwrap();
    let path = home.path().join("state");
    let mut first = StateDirectory::new(&path);
    drop(first.open().unwrap());
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o700);
    assert_eq!(StateDirectory::new(&path).open().err(), Some(OpenError::InUse));
    drop(first);
    assert!(StateDirectory::new(&path).open().is_ok());
}

#[test]
fn a_newer_format_is_refused_untouched() {
    let home = crashed_store(true);
    let header = Header::decode(&fs::read(file(&home, JOURNAL)).unwrap()).unwrap();
    overwrite(&file(&home, JOURNAL), 0, &Header { format: 3, ..header }.encode());
    let contents = || [JOURNAL, DATABASE].map(|name| fs::read(file(&home, name)).unwrap());
    let before = contents();
    let refusal = StateDirectory::new(home.path()).open().err();
    assert_eq!(refusal, Some(OpenError::NewerFormat { found: 3, known: 2 }));
    assert!(before == contents());
}

#[test]
fn an_earlier_format_opens_and_is_marked_as_ours() {
    let home = crashed_store(true);
    let header = || Header::decode(&fs::read(file(&home, JOURNAL)).unwrap()).unwrap();
    overwrite(&file(&home, JOURNAL), 0, &Header { format: 1, ..header() }.encode());
    fs::remove_file(file(&home, MARKER)).unwrap();
    let (store, state_lost) = StateDirectory::new(home.path()).open().unwrap();
    assert_eq!((state_lost, store.is_behind(), header().format), (false, false, 2));
}

#[test]
fn a_damaged_file_is_set_aside() {
    let len = |path: &Path| fs::metadata(path).unwrap().len() as usize;
    let other = crashed_store(true);
    let harms: [&dyn Fn(&Path); 6] = [
        &|path| fs::write(path, &fs::read(path).unwrap()[..len(path) / 2]).unwrap(),
        &|path| fs::write(path, vec![0; len(path)]).unwrap(),
        &|path| fs::write(path, vec![0xff; len(path)]).unwrap(),
        &|path| fs::write(path, "").unwrap(),
        &|path| fs::remove_file(path).unwrap(),
        &|path| {
            fs::copy(other.path().join(CURRENT).join(path.file_name().unwrap()), path).unwrap();
        },
    ];
    for name in [JOURNAL, DATABASE] {
        for (index, harm) in harms.iter().enumerate() {
            let home = crashed_store(true);
            harm(&file(&home, name));
            let (store, state_lost) = open(&home);
            assert!(state_lost && keys(&store).is_empty(), "{name}, harm {index}");
            assert!(home.path().join(DAMAGED).is_dir());
            drop(store);
            assert!(!open(&home).1, "the loss is reported once");
        }
    }
}

#[test]
fn a_bad_record_is_damage_only_if_a_later_one_proves_that_it_was_synced() {
    for sync in [true, false] {
        let home = crashed_store(sync);
        overwrite(&file(&home, JOURNAL), FIRST_RECORD + 20, b"!");
        assert_eq!(open(&home).1, sync);
    }
}

#[test]
fn what_followed_a_torn_record_never_comes_back() {
    let home = crashed_store(false);
    overwrite(&file(&home, JOURNAL), FIRST_RECORD + 20, b"!");
    open(&home).0.commit(put("d", b"4", true), &|| ()).unwrap();
    assert_eq!(keys(&open(&home).0), ["a", "d"]);
}

#[test]
fn a_torn_last_record_is_dropped_and_leaves_the_store_behind() {
    let home = crashed_store(false);
    let second = FIRST_RECORD + Record::len_of(&put("b", b"2", true).changes);
    overwrite(&file(&home, JOURNAL), second + 16, &[0; 16]);
    let (mut store, _) = open(&home);
    assert_eq!((keys(&store), store.is_behind()), (vec!["a".into(), "b".into()], true));
    store.commit(put("d", b"4", true), &|| ()).unwrap();
    drop(store);
    assert!(!open(&home).0.is_behind());
}

#[test]
fn no_flipped_bit_goes_unnoticed() {
    let original = tempdir().unwrap();
    let (mut store, _) = open(&original);
    // Enough for branch pages, over several checkpoints, and then some records in the journal.
    for round in 0..5 {
        let record =
            |n| (format!("key {n:04} {round}").into(), Some(vec![b'0' + round; 150].into()));
        store
            .commit(
                Batch { changes: (0..400).map(record).collect(), sync: true, ..Batch::default() },
                &|| (),
            )
            .unwrap();
    }
    store.commit(put("last", b"a cancel", true), &|| ()).unwrap();
    let everything = |store: &DiskStore| store.reader().scan(b"", b"~", usize::MAX);
    let expected = everything(&store).unwrap();
    let files =
        [JOURNAL, DATABASE, MARKER].map(|name| (name, fs::read(file(&original, name)).unwrap()));
    let last = files[0].1.windows(8).position(|it| it == b"a cancel").unwrap();
    // Most of each file is empty, so the flips go where there is something.
    let places = files
        .each_ref()
        .map(|(_, bytes)| (0..bytes.len()).filter(|at| bytes[*at] != 0).collect::<Vec<_>>());
    let mut rng = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
    let mut reported = 0;
    for flip in 0..1_000 {
        let (which, random) = (usize::from(flip % 4 != 0), rng.next_u64() as usize);
        let at = match flip % 20 {
            0 => last - 28 + random % 40,
            // The headers of the database and of its pages.
            1 | 2 => random % 320,
            3 | 5 | 6 | 7 => {
                places[1][random % places[1].len()] / 4096 * 4096 + (random >> 40) % 256
            }
            _ => places[which][random % places[which].len()],
        };
        let home = tempdir().unwrap();
        fs::create_dir(home.path().join(CURRENT)).unwrap();
        files.iter().for_each(|(name, bytes)| fs::write(file(&home, name), bytes).unwrap());
        let (name, bytes) = &files[which];
        overwrite(&file(&home, name), at, &[bytes[at] ^ (1 << (rng.next_u32() % 8))]);
        let (store, state_lost) = open(&home);
        reported += usize::from(state_lost);
        assert!(
            state_lost || everything(&store).is_ok_and(|found| found == expected),
            "{name} at {at}"
        );
    }
    assert!(reported > 500, "{reported}");
}

#[test]
fn a_crash_inside_a_checkpoint_loses_nothing() {
    let home = crashed_store(true);
    let journal = fs::read(file(&home, JOURNAL)).unwrap();
    open(&home).0.close().unwrap();
    fs::write(file(&home, JOURNAL), journal).unwrap();
    open(&home).0.commit(put("d", b"4", true), &|| ()).unwrap();
    assert_eq!(keys(&open(&home).0), ["a", "b", "c", "d"]);
}

#[test]
fn a_changed_value_is_never_returned() {
    let home = crashed_store(true);
    let bytes = fs::read(file(&home, DATABASE)).unwrap();
    let places = bytes.windows(11).enumerate().filter(|(_, it)| it == b"first value");
    places.for_each(|(offset, _)| overwrite(&file(&home, DATABASE), offset, b"F"));
    let (store, state_lost) = open(&home);
    assert!(state_lost || matches!(store.reader().get(b"a"), Err(StoreError::Damaged(_))));
}

#[test]
fn reads_come_back_after_a_failed_one() {
    let home = tempdir().unwrap();
    let (mut store, _) = open(&home);
    let large = vec![7; CAPACITY];
    ["a", "b"].iter().for_each(|key| store.commit(put(key, &large, true), &|| ()).unwrap());
    store.commit(put("c", b"3", true), &|| ()).unwrap();
    let whole = fs::read(file(&home, DATABASE)).unwrap();
    fs::write(file(&home, DATABASE), "").unwrap();
    assert!(store.reader().get(b"a").is_err());
    fs::write(file(&home, DATABASE), whole).unwrap();
    assert!(store.reader().is_failing());
    store.revive().unwrap();
    assert_eq!(keys(&store), ["a", "b", "c"]);
    assert!(!store.reader().is_failing());
}

#[test]
fn a_batch_larger_than_the_journal_is_stored() {
    let home = crashed_store(true);
    let large = vec![7; 2 * CAPACITY];
    open(&home).0.commit(put("large", &large, true), &|| ()).unwrap();
    assert_eq!(fs::metadata(file(&home, JOURNAL)).unwrap().len(), CAPACITY as u64);
    assert!(open(&home).0.reader().get(b"large").unwrap().as_deref() == Some(&large[..]));
}

/// Scans from the queue's start each time: quadratic work would take many minutes.
#[test]
fn a_long_queue_drains_in_order() {
    let home = tempdir().unwrap();
    let (mut store, _) = open(&home);
    let queue: Vec<Key> = (0..20_000_u32).map(|n| n.to_be_bytes().into()).collect();
    for chunk in queue.chunks(1000) {
        let changes = chunk.iter().map(|key| (key.clone(), Some(b"event"[..].into()))).collect();
        store.commit(Batch { changes, ..Batch::default() }, &|| ()).unwrap();
    }
    for key in queue {
        assert_eq!(store.reader().scan(b"", b"~", 1).unwrap()[0].0, key);
        store.commit(Batch { changes: [(key, None)].into(), ..Batch::default() }, &|| ()).unwrap();
    }
    assert!(keys(&store).is_empty());
}

#[derive(Clone, Debug)]
enum Action {
    Put { from: u8, count: u8, len: usize },
    Delete { from: u8, count: u8 },
    Scan { from: u8, until: u8, limit: usize },
    Restart { cleanly: bool },
}

fn action() -> impl Strategy<Value = Action> {
    prop_oneof![
        4 => (0..99_u8, 0..40_u8, 0..3000_usize).prop_map(|(from, count, len)| Action::Put { from, count, len }),
        4 => (0..99_u8, 0..60_u8).prop_map(|(from, count)| Action::Delete { from, count }),
        12 => (0..60_u8, 0..160_u8, 0..9_usize).prop_map(|(from, until, limit)| Action::Scan { from, until, limit }),
        1 => any::<bool>().prop_map(|cleanly| Action::Restart { cleanly }),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn the_disk_agrees_with_memory(actions in prop::collection::vec(action(), 150)) {
        let home = tempdir().unwrap();
        let (mut store, mut model) = (open(&home).0, MemoryStorage::default());
        for action in actions {
            let (from, count, value) = match action {
                Action::Put { from, count, len } => (from, count, Some(vec![from; len].into())),
                Action::Delete { from, count } => (from, count, None),
                Action::Scan { from, until, limit } => {
                    let found = store.reader().scan(&[from], &[until], limit);
                    prop_assert!(found == model.scan(&[from], &[until], limit));
                    prop_assert!(store.reader().get(&[from]) == model.get(&[from]));
                    continue;
                }
                Action::Restart { cleanly } => {
                    if cleanly { store.close().unwrap() } else { drop(store) }
                    store = open(&home).0;
                    continue;
                }
            };
            let changes = (from..from + count).map(|key| (vec![key], value.clone())).collect();
            let batch = Batch { changes, ..Batch::default() };
            model.apply(&batch);
            store.commit(batch, &|| ()).unwrap();
        }
    }
}

#[test]
fn wiped_records_under_a_good_header_are_damage() {
    let home = crashed_store(true);
    overwrite(&file(&home, JOURNAL), FIRST_RECORD, &vec![0; CAPACITY - FIRST_RECORD]);
    assert!(open(&home).1);
}

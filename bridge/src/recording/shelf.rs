//! The saved recordings, in the state directory. All of this blocks on the disk.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use super::Recording;
use crate::contract::{ReasonCode, RecordingPart, RecordingQuery, Rejection};
use crate::files::replace_private_file;

const DIRECTORY: &str = "recordings";
/// How a name ends, and how many of that kind are kept. A request never pushes a failure out.
const OF_FAILURE: (&str, usize) = ("-failure.jsonl", 4);
const ON_REQUEST: (&str, usize) = ("-request.jsonl", 2);
/// Escaped as a JSON text it is still far below the limit of a message.
const PART_BYTES: u64 = 32 * 1024;

/// A file that `a1-bridge replay` plays.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SavedRecording {
    /// Later ones have higher numbers.
    pub number: u64,
    /// Its name in its directory.
    pub name: String,
    /// Where it is.
    pub path: PathBuf,
}

/// The recordings that a bridge with this `state_dir` keeps, oldest first.
pub fn saved_recordings(state_dir: &Path) -> Vec<SavedRecording> {
    let mut saved: Vec<SavedRecording> = Vec::new();
    for entry in fs::read_dir(state_dir.join(DIRECTORY)).into_iter().flatten().flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        let number = [OF_FAILURE, ON_REQUEST].iter().find_map(|(end, _)| name.strip_suffix(end));
        if let Some(number) = number.and_then(|digits| digits.parse().ok()) {
            let place = saved.partition_point(|earlier| earlier.number < number);
            saved.insert(place, SavedRecording { number, name, path: entry.path() });
        }
    }
    saved
}

pub fn save(recording: &Recording, state_dir: &Path) -> io::Result<SavedRecording> {
    let (end, kept) =
        if recording.header.cloud_workflow_id.is_some() { OF_FAILURE } else { ON_REQUEST };
    let earlier = saved_recordings(state_dir);
    let number = earlier.last().map_or(1, |last| last.number.saturating_add(1));
    let name = format!("{number:06}{end}");
    let path = state_dir.join(DIRECTORY).join(&name);
    replace_private_file(&path, &|file| recording.write_to(file))?;
    for old in earlier.iter().rev().filter(|saved| saved.name.ends_with(end)).skip(kept - 1) {
        fs::remove_file(&old.path)?;
    }
    log::info!("saved the recording {name}");
    Ok(SavedRecording { number, name, path })
}

/// `name` is outside text, so it is only ever compared with the names that are there.
pub fn read_part(
    name: &str,
    query: RecordingQuery,
    state_dir: &Path,
) -> Result<RecordingPart, Rejection> {
    let invalid = |detail: &str| Rejection::new(ReasonCode::INVALID_MESSAGE, detail);
    let saved = saved_recordings(state_dir);
    let names: Vec<_> = saved.iter().map(|recording| recording.name.clone()).collect();
    let Some(recording) = saved.iter().find(|recording| recording.name == name) else {
        return Err(invalid(&format!("name: the robot has only [{}]", names.join(", "))));
    };
    let read = || {
        let (mut file, mut bytes) = (File::open(&recording.path)?, Vec::new());
        let length = file.metadata()?.len();
        file.seek(SeekFrom::Start(query.offset.min(length)))?;
        file.take(PART_BYTES).read_to_end(&mut bytes)?;
        io::Result::Ok((bytes, length))
    };
    let (bytes, length) =
        read().map_err(|error| Rejection::new(ReasonCode::STORAGE_UNAVAILABLE, error))?;
    // A part may end in the middle of a letter, which then begins the next.
    let text = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid()).to_owned();
    if text.is_empty() {
        return Err(invalid("offset: give 0, or the next_offset of the part before"));
    }
    let end = query.offset + text.len() as u64;
    Ok(RecordingPart {
        request_id: query.request_id,
        name: recording.name.clone(),
        offset: query.offset,
        text,
        next_offset: (end < length).then_some(end),
        saved: names,
    })
}

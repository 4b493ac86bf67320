//! Plays a bridge's recording on today's runner, in virtual time, and compares every output.

mod file;
mod play;
mod storage;
mod timeline;

use std::sync::Arc;

use a1_bridge::Catalog;
use a1_bridge::recording::Header;
use serde::Serialize;

pub use timeline::{Kind, Moment};

/// No bridge writes a recording of this size.
pub const RECORDING_BYTES: u64 = 16 * 1024 * 1024;

/// What a recording came to.
#[derive(Debug, Serialize)]
pub struct Replay {
    pub header: Header,
    /// Up to the first difference.
    pub timeline: Vec<Moment>,
    /// The outputs that were as recorded.
    pub same_outputs: usize,
    pub played_turns: usize,
    /// Those that no state leads up to. The timeline shows them as they were recorded.
    pub unplayed_turns: usize,
    pub difference: Option<Difference>,
    /// Where the file can no longer be read. What comes before was played.
    pub damage: Option<Unplayable>,
}

/// The first output that is not as recorded.
#[derive(Debug, Serialize)]
pub struct Difference {
    /// The recorded output's line, or the turn's last if the recording has no more.
    pub line: usize,
    /// Absent if the recorded turn had no more outputs.
    pub recorded: Option<String>,
    /// Absent if today's has no more.
    pub replayed: Option<String>,
    /// The paths of the fields that differ, if both are of one kind.
    pub fields: Vec<String>,
}

/// Why a file cannot be played.
#[derive(Debug, Serialize, thiserror::Error)]
#[error("line {line}: {cause}")]
pub struct Unplayable {
    pub line: usize,
    pub cause: String,
}

/// `catalog` takes the place of the one that the robot had.
pub fn replay(text: &str, catalog: Option<Arc<Catalog>>) -> Result<Replay, Unplayable> {
    let contents = file::read(text)?;
    let header = &contents.header;
    let recorded = || {
        Catalog::with_sites(&header.site_catalogs.iter().map(String::as_str).collect::<Vec<_>>())
    };
    let catalog = catalog.map_or_else(recorded, Ok).map_err(|cause| Unplayable {
        line: 1,
        cause: format!("the robot's site catalog does not fit this release: {cause}"),
    })?;
    play::play(contents, &catalog)
}

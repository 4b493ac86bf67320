//! The files that several commands take.

use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use a1_bridge::contract::limits;
use a1_bridge::{Catalog, FILE_BYTES, Room, read_text_file};
use a1_sim::Home;
use anyhow::{Context, ensure};

/// `-` is standard input. A plan past the message limit is refused without being read whole.
pub fn read_plan(path: &Path) -> anyhow::Result<String> {
    let read = || {
        let source: Box<dyn Read> = if path == "-" {
            Box::new(std::io::stdin())
        } else {
            Box::new(std::fs::File::open(path)?)
        };
        let mut bytes = Vec::new();
        source.take(limits::MESSAGE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
        ensure!(
            bytes.len() <= limits::MESSAGE_BYTES,
            "LIMIT_EXCEEDED: a plan has at most {} bytes",
            limits::MESSAGE_BYTES
        );
        String::from_utf8(bytes).context("save the file as UTF-8")
    };
    read().with_context(|| path.display().to_string())
}

pub fn load_catalog(site: Option<&Path>) -> anyhow::Result<Arc<Catalog>> {
    let Some(path) = site else { return Ok(Catalog::builtin()) };
    let load = || anyhow::Ok(Catalog::with_site(&read_text_file(path, FILE_BYTES)?)?);
    load().with_context(|| path.display().to_string())
}

pub fn rooms_of(home: &Home) -> Vec<Room> {
    let mapped = home.rooms.iter().filter(|room| room.mapped);
    mapped.map(|room| Room { id: room.id.clone(), name: room.name.clone() }).collect()
}

//! Replaces a file as a whole, or not at all.

use std::{fs, io::Write, path::Path};

use anyhow::{Context, ensure};
use atomic_write_file::AtomicWriteFile;

use crate::format::FILE_BYTES;

/// `played` and `revised` are without the byte order mark, which the file keeps.
pub(super) fn replace(path: &Path, played: &str, revised: &str) -> anyhow::Result<()> {
    // A link stays a link.
    let path = path.canonicalize()?;
    let metadata = path.metadata()?;
    ensure!(metadata.is_file(), "it is not a regular file");
    ensure!(!metadata.permissions().readonly(), "it is read-only");
    let present = fs::read_to_string(&path)?;
    let mark = present
        .strip_suffix(played)
        .filter(|start| start.chars().all(|letter| letter == '\u{feff}'))
        .context("it was changed during the run")?;
    let content = [mark, revised].concat();
    ensure!(content.len() as u64 <= FILE_BYTES, "it would be over {} MiB", FILE_BYTES >> 20);
    let mut file = AtomicWriteFile::open(&path)?;
    file.write_all(content.as_bytes())?;
    Ok(file.commit()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_someone_saved_during_the_run_is_kept() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, "# new\nplayed").unwrap();
        let error = replace(file.path(), "played", "revised").unwrap_err();
        assert_eq!(error.to_string(), "it was changed during the run");
        assert_eq!(fs::read_to_string(&file).unwrap(), "# new\nplayed");
    }
}

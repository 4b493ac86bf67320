//! Text files that people write.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// The most that a settings file, a site catalog, a token or a certificate file may hold.
pub const FILE_BYTES: u64 = 1024 * 1024;

/// A file's text, without a byte order mark. A file over `max_bytes` is refused without being read
/// whole.
pub fn read_text_file(path: &Path, max_bytes: u64) -> io::Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take(max_bytes + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > max_bytes {
        return Err(io::Error::other(format!(
            "is larger than the limit of {} MiB",
            max_bytes >> 20
        )));
    }
    let text =
        String::from_utf8(bytes).map_err(|_| io::Error::other("is not UTF-8; save it as UTF-8"))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

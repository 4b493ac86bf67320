//! Files outside the store: the texts that people write, and the few that the bridge writes whole.

use std::fs::{self, DirBuilder, File};
use std::io::{self, BufWriter, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::sync::oneshot;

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

pub(crate) fn create_private_directory(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// After a kill or a power cut at any point, the file is as it was or as `write` has it.
pub(crate) fn replace_private_file(
    path: &Path,
    write: &dyn Fn(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let directory = path.parent().unwrap_or(path);
    let unfinished = directory.join("unfinished");
    create_private_directory(directory)?;
    let file =
        File::options().write(true).create(true).truncate(true).mode(0o600).open(&unfinished)?;
    let mut buffered = BufWriter::new(&file);
    let written =
        write(&mut buffered).and_then(|()| buffered.flush()).and_then(|()| file.sync_all());
    // On a full disk, half a file would take room that the store needs.
    written.inspect_err(|_| _ = fs::remove_file(&unfinished))?;
    fs::rename(&unfinished, path)?;
    File::open(directory)?.sync_all()
}

/// Work that blocks on the disk, on another thread. It runs to its end even if this is dropped.
pub(crate) struct FileJob<T>(oneshot::Receiver<T>);

impl<T: Send + 'static> FileJob<T> {
    pub fn start(work: impl FnOnce() -> T + Send + 'static) -> Self {
        let (done, outcome) = oneshot::channel();
        // Boxed, since each type of job would cost the library its own copy of tokio's code.
        let job: Box<dyn FnOnce() + Send> = Box::new(move || _ = done.send(work()));
        tokio::task::spawn_blocking(job);
        Self(outcome)
    }
}

impl<T> Future for FileJob<T> {
    type Output = T;

    /// It ends without an outcome only when the runtime does, and then nobody waits for it.
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<T> {
        match Pin::new(&mut self.0).poll(cx) {
            Poll::Ready(Ok(outcome)) => Poll::Ready(outcome),
            Poll::Ready(Err(_)) | Poll::Pending => Poll::Pending,
        }
    }
}

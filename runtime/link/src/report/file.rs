//! Writing the report to a file, which may also be a log, a pipe or a terminal.

use crate::system::threads;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

/// How long the exit waits for the reader of a pipe.
const PATIENCE: Duration = Duration::from_millis(400);

/// Replaces a plain file, and adds to anything else.
pub fn write(path: &Path, json: String) -> io::Result<()> {
    let stream = own_stream(path);
    if stream.is_none() && !is_stream(path) {
        return fs::write(path, json);
    }
    let path = path.to_owned();
    let send = move || {
        let mut file = stream.map_or_else(|| File::options().append(true).open(path), Ok)?;
        file.write_all(json.as_bytes())
    };
    threads::within(PATIENCE, send).unwrap_or_else(|| Err(io::Error::other("nothing reads it")))
}

fn is_stream(path: &Path) -> bool {
    path.starts_with("/dev/fd") || path.metadata().is_ok_and(|file| !file.is_file())
}

/// Standard output or error, if that is where `path` leads. Opening it anew would lose its position.
#[cfg(unix)]
fn own_stream(path: &Path) -> Option<File> {
    use std::os::{fd::AsFd, unix::fs::MetadataExt};
    let identity = |file: io::Result<fs::Metadata>| file.ok().map(|file| (file.dev(), file.ino()));
    let wanted = identity(path.metadata())?;
    let streams = [io::stdout().as_fd(), io::stderr().as_fd()].map(|fd| fd.try_clone_to_owned());
    streams.into_iter().flatten().map(File::from).find(|s| identity(s.metadata()) == Some(wanted))
}

#[cfg(not(unix))]
fn own_stream(_: &Path) -> Option<File> {
    None
}

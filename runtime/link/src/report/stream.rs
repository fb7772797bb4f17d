//! Adding the report to a log, a pipe or a terminal.

use crate::system::threads;
use frozen_kernels_host::size_limit;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

/// How long the exit waits for the reader of a pipe.
const MAX_READER_WAIT: Duration = Duration::from_millis(400);

pub fn add(path: &Path, json: String) -> io::Result<()> {
    let (stream, path) = (own_stream(path), path.to_owned());
    let send = move || {
        let mut file = stream.map_or_else(|| File::options().append(true).open(path), Ok)?;
        size_limit::without_signal(|| file.write_all(json.as_bytes()))
    };
    threads::within(MAX_READER_WAIT, send)
        .unwrap_or_else(|| Err(io::Error::other("nothing reads it")))
}

/// Whether `path` is anything but a file that may be replaced.
pub fn is_one(path: &Path) -> bool {
    path.starts_with("/dev/fd")
        || path.metadata().is_ok_and(|file| !file.is_file())
        || own_stream(path).is_some()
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

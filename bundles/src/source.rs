//! The bytes of a bundle, in a file or in memory.

use crate::Error;
use std::borrow::Cow;
use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

/// Files are read, not mapped: `cp` over a mapped bundle would end the program with SIGBUS, or
/// change bytes after they were checked.
enum Bytes {
    /// The bundle begins at `start`. `stamp` is the whole file's, from when it was first opened.
    File {
        file: Handle,
        start: u64,
        stamp: Stamp,
    },
    Memory(Cow<'static, [u8]>),
}

enum Handle {
    Open(Arc<File>),
    /// Opened at the next read. Should another file be there by then, its bytes fail their checks.
    Deferred(PathBuf, OnceLock<File>),
}

impl Handle {
    fn get(&self) -> io::Result<&File> {
        match self {
            Self::Open(file) => Ok(file),
            Self::Deferred(_, slot) if let Some(file) = slot.get() => Ok(file),
            Self::Deferred(path, slot) => File::open(path).map(|file| slot.get_or_init(|| file)),
        }
    }

    fn if_open(&self) -> Option<&File> {
        match self {
            Self::Open(file) => Some(file),
            Self::Deferred(_, slot) => slot.get(),
        }
    }
}

type Stamp = (u64, Option<SystemTime>);

fn stamp_of(file: &File) -> io::Result<Stamp> {
    file.metadata().map(|metadata| (metadata.len(), metadata.modified().ok()))
}

pub(crate) struct Source {
    bytes: Bytes,
    pub size: u64,
}

impl Source {
    pub fn open(path: &Path) -> Result<Self, Error> {
        // Opening a named pipe would wait for a writer.
        if !fs::metadata(path)?.is_file() {
            return Err(Error::NotABundle);
        }
        Self::within(File::open(path)?.into(), 0..u64::MAX)
    }

    /// As much of `part` as the file has.
    pub fn within(file: Arc<File>, part: Range<u64>) -> Result<Self, Error> {
        let stamp @ (len, _) = stamp_of(&file)?;
        let size = part.end.min(len).saturating_sub(part.start);
        Ok(Self { bytes: Bytes::File { file: Handle::Open(file), start: part.start, stamp }, size })
    }

    pub fn in_memory(bytes: Cow<'static, [u8]>) -> Self {
        Self { size: bytes.len() as u64, bytes: Bytes::Memory(bytes) }
    }

    pub fn close_until_needed(&mut self, path: PathBuf) {
        if let Bytes::File { file, .. } = &mut self.bytes {
            *file = Handle::Deferred(path, OnceLock::new());
        }
    }

    /// The one primitive that every read goes through.
    pub fn get(&self, offset: u64, len: u64) -> Result<Cow<'_, [u8]>, Error> {
        if offset.checked_add(len).is_none_or(|end| end > self.size) {
            return Err(Error::Truncated { offset, len, size: self.size });
        }
        match &self.bytes {
            Bytes::Memory(bytes) => Ok(bytes[offset as usize..][..len as usize].into()),
            Bytes::File { file, start, .. } => {
                let mut bytes = vec![0; len as usize];
                let read = read_at(file.get()?, &mut bytes, start + offset);
                read.map_err(|error| self.blame(error.into()))?;
                Ok(bytes.into())
            }
        }
    }

    /// Whether the file has been written to since it was opened.
    pub fn has_changed(&self) -> bool {
        let Bytes::File { file, stamp, .. } = &self.bytes else { return false };
        file.if_open().is_some_and(|file| stamp_of(file).is_ok_and(|now| now != *stamp))
    }

    /// The cause behind a failed read or check.
    pub fn blame(&self, symptom: Error) -> Error {
        if self.has_changed() { Error::Changed } else { symptom }
    }
}

/// Forked processes share a file's position, so it is never used.
#[cfg(unix)]
fn read_at(file: &File, bytes: &mut [u8], offset: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, bytes, offset)
}

#[cfg(windows)]
fn read_at(file: &File, bytes: &mut [u8], offset: u64) -> io::Result<()> {
    let read = std::os::windows::fs::FileExt::seek_read(file, bytes, offset)?;
    if read == bytes.len() { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
}

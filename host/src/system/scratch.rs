//! Temporary folders that do not pile up when their process is killed.
//!
//! A folder is in use while some process holds the lock on its marker.

use crate::lock::{self, Lock};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// The prefix for a folder among other things of ours.
pub const HIDDEN: &str = ".tmp";
const MARKER: &str = ".frozen-kernels-lock";

/// A private folder that is removed when it is dropped, or else by a later [`sweep`].
#[derive(Debug)]
pub struct Scratch {
    dir: PathBuf,
    marker: Option<File>,
}

impl Scratch {
    pub fn new(parent: &Path, prefix: &str) -> io::Result<Self> {
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let dir = builder.prefix(prefix).tempdir_in(parent)?;
        // It gets its name once it is locked, so that no sweep comes in between.
        let unnamed = dir.path().join("lock");
        let marker = File::create_new(&unnamed)?;
        lock::within(&marker, Duration::ZERO);
        fs::rename(unnamed, dir.path().join(MARKER))?;
        Ok(Self { dir: dir.keep(), marker: Some(marker) })
    }

    pub fn path(&self) -> &Path {
        &self.dir
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // NFS cannot remove a folder with an open file in it.
        self.marker = None;
        let _ = fs::remove_dir_all(&self.dir);
    }
}

/// What comes of trying a folder's lock. `None` if the folder is not one of ours.
fn lock_of(dir: &Path) -> Option<Lock> {
    let marker = dir.join(MARKER);
    marker.symlink_metadata().ok().filter(fs::Metadata::is_file)?;
    Some(lock::within(&File::options().write(true).open(marker).ok()?, Duration::ZERO))
}

/// Removes the folders with this prefix whose processes are gone.
pub fn sweep(parent: &Path, prefix: &str) {
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        let is_ours = entry.file_name().as_encoded_bytes().starts_with(prefix.as_bytes());
        if is_ours && lock_of(&entry.path()) == Some(Lock::Held) {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}

/// Whether the file system of `dir` has run out of room.
#[cfg(unix)]
#[allow(clippy::useless_conversion, reason = "the types differ between systems")]
pub fn is_full(dir: &Path) -> bool {
    /// With less room than this, writes have probably failed.
    const LEAST_ROOM: u64 = 64 << 10;
    let Ok(dir) = File::open(dir) else { return false };
    // SAFETY: `statvfs` is plain numbers, and the descriptor is open.
    let (status, room) = unsafe {
        let mut room: libc::statvfs = std::mem::zeroed();
        (libc::fstatvfs(std::os::fd::AsRawFd::as_raw_fd(&dir), &mut room), room)
    };
    let bytes = u64::from(room.f_bavail).saturating_mul(room.f_frsize.into());
    // A file system that does not count blocks or files gives a total of zero.
    status == 0
        && (room.f_blocks > 0 && bytes < LEAST_ROOM || room.f_files > 0 && room.f_favail == 0)
}

#[cfg(not(unix))]
pub fn is_full(_: &Path) -> bool {
    false
}

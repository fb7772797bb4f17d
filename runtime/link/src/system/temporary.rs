//! The user's own folder among the temporary files.
//!
//! All of a user's programs share it, and nothing in it is locked or removed at exit. So a killed
//! process leaves nothing more behind than any other, and a snapshot of a process can be restored
//! at any time. Whoever needs a file in it checks that file first, since the folder may be emptied.

use std::io;
use std::path::PathBuf;

/// Makes the folder if it is missing. One that another user could have filled is never used.
#[cfg(unix)]
pub(crate) fn own_folder() -> io::Result<PathBuf> {
    use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
    // SAFETY: `geteuid` has no precondition.
    let user = unsafe { libc::geteuid() };
    let (parent, name) =
        (std::path::absolute(std::env::temp_dir())?, format!("frozen-kernels-{user}"));
    let _ = std::fs::DirBuilder::new().mode(0o700).create(parent.join(&name));
    let is_ours = |it: std::fs::Metadata| it.is_dir() && it.uid() == user && it.mode() & 0o077 == 0;
    if parent.join(&name).symlink_metadata().is_ok_and(is_ours) {
        return Ok(parent.join(name));
    }
    let mut fresh = tempfile::Builder::new();
    Ok(fresh.prefix(&name).permissions(PermissionsExt::from_mode(0o700)).tempdir_in(parent)?.keep())
}

#[cfg(not(unix))]
pub(crate) fn own_folder() -> io::Result<PathBuf> {
    Err(io::ErrorKind::Unsupported.into())
}

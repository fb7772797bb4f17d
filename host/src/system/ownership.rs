//! Giving a file the owner and mode of the one that it is about to replace.

use std::fs::{File, Metadata};
use std::io;

/// Fails if `new` cannot be given to the owner and group of `old`. It then still gets the rights to
/// read, write and execute, but never a bit that would run it as somebody else.
#[cfg(unix)]
pub fn inherit(new: &File, old: &Metadata) -> io::Result<()> {
    use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
    // The owner comes first, since a change of owner clears the setuid and setgid bits.
    let owned = fchown(new, Some(old.uid()), Some(old.gid()));
    let mode = if owned.is_ok() { old.mode() } else { old.mode() & 0o777 };
    new.set_permissions(PermissionsExt::from_mode(mode)).and(owned)
}

#[cfg(not(unix))]
pub fn inherit(new: &File, old: &Metadata) -> io::Result<()> {
    new.set_permissions(old.permissions())
}

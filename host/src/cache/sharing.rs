//! A cache folder that a group may write to stays writable to it, whatever the umask.
//!
//! One that everybody may write to, such as `/tmp`, is not opened up: a cache holds code.

use std::path::Path;

/// Whether the owner of the cache's folder shares it with a group.
#[derive(Clone, Copy)]
pub(super) struct Sharing(#[cfg_attr(not(unix), expect(dead_code))] Option<u32>);

#[cfg(unix)]
impl Sharing {
    pub fn of(folder: &Path) -> Self {
        use std::os::unix::fs::MetadataExt;
        let shared = folder.metadata().ok().filter(|folder| folder.mode() & 0o022 == 0o020);
        Self(shared.map(|folder| folder.gid()))
    }

    /// Gives the group a file or folder. That fails on another user's, who has done it.
    pub fn extend_to(self, path: &Path) {
        use std::os::unix::fs::PermissionsExt;
        let Some(group) = self.0 else { return };
        let Ok(metadata) = path.metadata() else { return };
        let mode = metadata.permissions().mode() | if metadata.is_dir() { 0o2070 } else { 0o060 };
        let _ = std::os::unix::fs::chown(path, None, Some(group))
            .and_then(|()| std::fs::set_permissions(path, PermissionsExt::from_mode(mode)));
    }
}

#[cfg(not(unix))]
impl Sharing {
    pub fn of(_: &Path) -> Self {
        Self(None)
    }

    pub fn extend_to(self, _: &Path) {}
}

//! Having the dynamic loader put a library of ours under a program.

use crate::Error;
use std::ffi::OsString;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::ptr::null_mut;
use std::{env, fs};

/// Writes one of the build script's libraries into a private folder.
pub fn write_library(file: &Path, library: &[u8]) -> Result<(), Error> {
    let dir = file.parent().unwrap_or(file);
    if library.is_empty() {
        return Err(Error::StandIn("it exists for Linux only. Freeze on a Linux machine".into()));
    }
    if dir.to_string_lossy().contains([':', ';']) {
        return Err(Error::StandIn(format!(
            "the loader cannot search {}. Set TMPDIR to a path without ':' or ';'",
            dir.display()
        )));
    }
    fs::write(file, library).map_err(Error::io("write", file))?;
    if !is_loadable(file).map_err(Error::io("read", file))? {
        return Err(Error::StandIn(format!(
            "no library can be loaded from {}, as on a noexec mount. Set TMPDIR to another folder",
            dir.display()
        )));
    }
    Ok(())
}

/// A variable that lists paths, with `ours` first.
pub fn before(name: &'static str, ours: &Path) -> (&'static str, OsString) {
    let theirs = env::var_os(name).filter(|value| !value.is_empty());
    (name, Vec::from_iter([ours.into()].into_iter().chain(theirs)).join(":".as_ref()))
}

/// Preloading also beats a search path that is built into the executable. That variable cannot hold
/// a space, so the library's folder must be searched too.
pub fn preload(library: &Path) -> (&'static str, OsString) {
    let has_space = library.to_string_lossy().contains(char::is_whitespace);
    before("LD_PRELOAD", library.file_name().filter(|_| has_space).map_or(library, Path::new))
}

/// Whether a library in `file` can be loaded, which a `noexec` mount or a security policy prevents.
fn is_loadable(file: &Path) -> std::io::Result<bool> {
    let (file, access) = (fs::File::open(file)?, libc::PROT_READ | libc::PROT_EXEC);
    // SAFETY: the page is mapped anew, never read, and unmapped at once.
    unsafe {
        let page = libc::mmap(null_mut(), 1, access, libc::MAP_PRIVATE, file.as_raw_fd(), 0);
        Ok(page != libc::MAP_FAILED && libc::munmap(page, 1) == 0)
    }
}

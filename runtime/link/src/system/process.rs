//! This process: its own file, its ancestors and its exit.

#[cfg(target_os = "linux")]
use super::linux;
use super::warn;
use procfs_core::FromRead;
use procfs_core::process::Stat;
use std::fmt::Display;
use std::fs::Metadata;
use std::io::{self, PipeReader, PipeWriter};
use std::path::{Path, PathBuf};

/// The names of the file that holds this code, the real one first: the executable, or the library
/// that another program loaded. CubeCL takes its build id from the same file.
pub(crate) fn own_names() -> Vec<PathBuf> {
    #[cfg(target_os = "linux")]
    let names = match linux::library() {
        Some(library) => vec![std::fs::canonicalize(&library).ok(), Some(library)],
        None => vec![std::env::current_exe().ok(), linux::started_as()],
    };
    #[cfg(not(target_os = "linux"))]
    let names = [std::env::current_exe().ok()];
    let mut names: Vec<_> =
        names.into_iter().filter_map(|n| std::path::absolute(n?).ok()).collect();
    names.dedup();
    names
}

/// Names for this process and then its ancestors, which no later process has.
pub(crate) fn lineage() -> impl Iterator<Item = String> {
    std::iter::successors(stat("self"), |child| stat(child.ppid)).map(|stat| name(&stat))
}

/// Whether the process that [`lineage`] gave this name still runs.
pub(crate) fn is_alive(process: &str) -> bool {
    let pid = process.split_once('@').and_then(|(pid, _)| pid.parse::<u32>().ok());
    pid.and_then(stat).is_some_and(|stat| stat.state != 'Z' && name(&stat) == process)
}

fn stat(process: impl Display) -> Option<Stat> {
    Stat::from_file(format!("/proc/{process}/stat")).ok()
}

fn name(stat: &Stat) -> String {
    format!("{}@{}", stat.pid, stat.starttime)
}

/// Calls `handler` when the process exits normally, through `process::exit` too.
pub(crate) fn at_exit(handler: extern "C" fn()) {
    // SAFETY: `handler` takes nothing, and `own_names` keeps a library that holds it loaded.
    unsafe { libc::atexit(handler) };
}

/// Ends the process for strict mode. Exit handlers are skipped: the caller may hold CubeCL's
/// locks, and other threads are still inside the driver.
pub fn stop(message: &str) -> ! {
    warn::to_stderr("error", &format!("strict mode: {message}"));
    // SAFETY: `_exit` has no precondition.
    unsafe { libc::_exit(1) }
}

/// A second name for `folder`, in ASCII, that lasts as long as this process.
pub(crate) fn alias_of(folder: &Path) -> Option<String> {
    #[cfg(target_os = "linux")]
    return std::fs::File::open(folder).ok().map(|open| {
        format!("/proc/{}/fd/{}", std::process::id(), std::os::fd::IntoRawFd::into_raw_fd(open))
    });
    #[cfg(not(target_os = "linux"))]
    folder.to_str().map(str::to_owned)
}

/// Whether two files belong to the same user.
pub(crate) fn have_one_owner(a: io::Result<Metadata>, b: io::Result<Metadata>) -> bool {
    #[cfg(unix)]
    let owner = |file: Metadata| std::os::unix::fs::MetadataExt::uid(&file);
    #[cfg(not(unix))]
    let owner = drop::<Metadata>;
    a.ok().map(owner) == b.ok().map(owner)
}

/// Gives each forked child a pipe of its own, under the same descriptors.
#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
pub fn renew_in_forks(reader: &'static PipeReader, writer: &'static PipeWriter) {
    #[cfg(target_os = "linux")]
    linux::renew_in_forks(reader, writer);
}

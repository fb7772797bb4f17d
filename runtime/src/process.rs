//! What the runtime needs of the operating system: its own file, exit, environment and threads.

use std::ffi::OsStr;
use std::path::PathBuf;

/// The names of the file that holds this code, the real one first: the executable, or the library
/// that another program loaded. CubeCL takes its build id from the same file.
pub fn own_names() -> Vec<PathBuf> {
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

/// Calls `handler` when the process exits normally, through `process::exit` too.
pub fn at_exit(handler: extern "C" fn()) {
    // SAFETY: `handler` takes nothing, and `own_names` keeps a library that holds it loaded.
    unsafe { libc::atexit(handler) };
}

/// Ends the process for strict mode. Exit handlers are skipped: the caller may hold CubeCL's
/// locks, and other threads are still inside the driver.
pub fn stop(message: &str) -> ! {
    crate::warn::to_stderr("error", &format!("strict mode: {message}"));
    // SAFETY: `_exit` has no precondition.
    unsafe { libc::_exit(1) }
}

/// Sets environment variables if that is sound, and says whether it did.
///
/// Setting one races with any thread that reads the environment. Only a thread of this process can
/// start another, so if the caller is the only one, it stays so until this returns.
pub fn set_variables(variables: &[(&str, &OsStr)]) -> bool {
    let alone = std::fs::read_dir("/proc/self/task").is_ok_and(|tasks| tasks.count() == 1);
    for (name, value) in variables.iter().filter(|_| alone) {
        // SAFETY: no other thread exists, as argued above.
        unsafe { std::env::set_var(name, value) };
    }
    alone
}

/// Whether a thread with `name` in its name runs, waits for a core or waits for the disk.
pub fn has_busy_thread(name: &str) -> bool {
    let tasks = std::fs::read_dir("/proc/self/task").into_iter().flatten().flatten();
    tasks.filter_map(|task| std::fs::read_to_string(task.path().join("stat")).ok()).any(|stat| {
        // The line starts `id (name) state`.
        stat.rsplit_once(") ")
            .is_some_and(|(head, state)| head.contains(name) && state.starts_with(['R', 'D']))
    })
}

/// Lets this thread, and the processes that it starts, run only on cores that are otherwise idle.
pub fn yield_to_others() {
    #[cfg(target_os = "linux")]
    // SAFETY: the call takes no pointer. On Linux, 0 names the calling thread alone.
    unsafe {
        libc::setpriority(libc::PRIO_PROCESS, 0, 19);
    }
}

#[cfg(target_os = "linux")]
mod linux {
    use std::ffi::{CStr, OsStr, c_char, c_void};
    use std::os::unix::ffi::OsStrExt;
    use std::path::PathBuf;

    /// # Safety
    /// `text` is null or a C string.
    unsafe fn path(text: *const c_char) -> Option<PathBuf> {
        // SAFETY: the caller's promise, and the check for null.
        (!text.is_null())
            .then(|| OsStr::from_bytes(unsafe { CStr::from_ptr(text) }.to_bytes()).into())
    }

    fn object_at(address: *const c_void) -> Option<libc::Dl_info> {
        // SAFETY: `Dl_info` is plain pointers, and `dladdr` does not read through `address`.
        unsafe {
            let mut info = std::mem::zeroed();
            (libc::dladdr(address, &mut info) != 0).then_some(info)
        }
    }

    /// The shared library that holds this code, unless the executable does. It is pinned in
    /// memory, because our threads and exit handler outlive a `dlclose`.
    pub fn library() -> Option<PathBuf> {
        let ours = object_at(library as *const c_void)?;
        // SAFETY: `getauxval` has no precondition, and the loader's name for an object is a C
        // string that lives as long as the object.
        unsafe {
            let executable = object_at(libc::getauxval(libc::AT_PHDR) as *const c_void)?;
            if ours.dli_fbase == executable.dli_fbase {
                return None;
            }
            libc::dlopen(ours.dli_fname, libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE);
            path(ours.dli_fname)
        }
    }

    /// The path that the executable was started by, which may be a symbolic link.
    pub fn started_as() -> Option<PathBuf> {
        // SAFETY: the kernel passes `AT_EXECFN` as a C string that lasts as long as the process.
        unsafe { path(libc::getauxval(libc::AT_EXECFN) as *const c_char) }
    }
}

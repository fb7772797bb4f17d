//! The parts that only Linux has.

use rustix::process::{Resource, getrlimit};
use std::ffi::{CStr, OsStr, c_char, c_void};
use std::io::{PipeReader, PipeWriter};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::{LazyLock, OnceLock};

/// Limits below these count as tight.
const AMPLE_MEMORY: u64 = 16 << 30;
const AMPLE_THREADS: u64 = 128;

pub static IS_CONFINED: LazyLock<bool> = LazyLock::new(|| {
    let is_below = |resource, ample| getrlimit(resource).current.is_some_and(|limit| limit < ample);
    let in_container = std::fs::read_to_string("/sys/fs/cgroup/pids.max").unwrap_or_default();
    is_below(Resource::As, AMPLE_MEMORY)
        || is_below(Resource::Data, AMPLE_MEMORY)
        || is_below(Resource::Nproc, AMPLE_THREADS)
        || in_container.trim().parse().is_ok_and(|most: u64| most < AMPLE_THREADS)
});

pub fn renew_in_forks(reader: &'static PipeReader, writer: &'static PipeWriter) {
    static ENDS: OnceLock<[RawFd; 2]> = OnceLock::new();
    extern "C" fn in_child() {
        let (Some(ends), mut fresh) = (ENDS.get(), [0; 2]) else { return };
        // SAFETY: these calls are async-signal-safe, and the descriptors are ours for ever.
        unsafe {
            if libc::pipe2(fresh.as_mut_ptr(), libc::O_CLOEXEC) == 0 {
                for (fresh, &end) in fresh.into_iter().zip(ends) {
                    libc::dup3(fresh, end, libc::O_CLOEXEC);
                    libc::close(fresh);
                }
            }
        }
    }
    if ENDS.set([reader.as_raw_fd(), writer.as_raw_fd()]).is_ok() {
        // SAFETY: the handler does only what is allowed after a fork.
        unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
    }
}

/// # Safety
/// `text` is null or a C string.
unsafe fn path(text: *const c_char) -> Option<PathBuf> {
    // SAFETY: the caller's promise, and the check for null.
    (!text.is_null()).then(|| OsStr::from_bytes(unsafe { CStr::from_ptr(text) }.to_bytes()).into())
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

//! Writing files under a limit on their size, as `ulimit -f` sets.
//!
//! A write past that limit raises SIGXFSZ, which ends the process. With the signal held back, the
//! write just fails. The program's own handling of the signal stays as it is.

/// Runs `write`, in which a file that grows too large gives an error and no signal.
#[cfg(target_os = "linux")]
pub fn without_signal<T>(write: impl FnOnce() -> T) -> T {
    /// Restores the thread's mask of signals, after a panic too.
    struct Blocked {
        signal: libc::sigset_t,
        before: libc::sigset_t,
    }

    impl Drop for Blocked {
        fn drop(&mut self) {
            let at_once = libc::timespec { tv_sec: 0, tv_nsec: 0 };
            // SAFETY: all pointers are to live values, or null where that is allowed.
            unsafe {
                if libc::sigismember(&self.before, libc::SIGXFSZ) == 0 {
                    libc::sigtimedwait(&self.signal, std::ptr::null_mut(), &at_once);
                    libc::pthread_sigmask(libc::SIG_UNBLOCK, &self.signal, std::ptr::null_mut());
                }
            }
        }
    }

    // SAFETY: a set of signals is plain numbers, and all pointers are to live values.
    let _blocked = unsafe {
        let mut blocked = Blocked { signal: std::mem::zeroed(), before: std::mem::zeroed() };
        libc::sigaddset(&mut blocked.signal, libc::SIGXFSZ);
        libc::pthread_sigmask(libc::SIG_BLOCK, &blocked.signal, &mut blocked.before);
        blocked
    };
    write()
}

/// Runs `write`.
#[cfg(not(target_os = "linux"))]
pub fn without_signal<T>(write: impl FnOnce() -> T) -> T {
    write()
}

/// Displays an error, with the next step if it is this limit that was met.
pub fn explained(error: &std::io::Error) -> String {
    match error.kind() {
        std::io::ErrorKind::FileTooLarge => format!("{error}. Raise the limit of `ulimit -f`"),
        _ => error.to_string(),
    }
}

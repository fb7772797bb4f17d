//! What the signal that ended a program says of the cause.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

/// The signal that ended the program, or the one that a shell in front of it reports.
fn signal_of(status: ExitStatus) -> Option<i32> {
    status.signal().or_else(|| status.code()?.checked_sub(128).filter(|&signal| signal > 0))
}

/// Whether it ended as a process does when memory runs out.
pub fn was_killed(status: ExitStatus) -> bool {
    signal_of(status) == Some(libc::SIGKILL)
}

/// The likely cause and the next step, if a signal tells them.
pub fn likely_cause(status: ExitStatus) -> Option<&'static str> {
    Some(match signal_of(status)? {
        libc::SIGKILL => {
            "SIGKILL most often comes from a limit on memory. Give the machine or container more, or \
             lower --execute"
        }
        libc::SIGXFSZ => {
            "SIGXFSZ means that it wrote too large a file. Raise the limit of `ulimit -f`"
        }
        libc::SIGXCPU => {
            "SIGXCPU means that it used up its CPU time. Raise the limit of `ulimit -t`"
        }
        libc::SIGSEGV | libc::SIGBUS => {
            "That signal means a bad access to memory, such as past the end of a stack or of a \
             mapped file. Make sure that it runs with these arguments and limits"
        }
        libc::SIGILL => {
            "SIGILL most often means that it was built for another processor. Freeze on one that \
             can run it"
        }
        libc::SIGABRT => {
            "SIGABRT follows a panic that aborts, a failed allocation or a stack overflow. Make sure \
             that it runs with these arguments and limits"
        }
        _ => return None,
    })
}

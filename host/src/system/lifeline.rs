//! Ending a child, or its whole group, when this process ends, however that happens.
//!
//! The child holds one end of a pipe, and Linux sends it SIGKILL when the other closes. Unlike
//! `PR_SET_PDEATHSIG`, that reaches a group, and needs no `fork` of a large program.

use std::io::{self, PipeReader, PipeWriter};

/// Kills what is tied to it when it is dropped, or when this process ends.
pub struct Lifeline {
    far: PipeReader,
    _near: PipeWriter,
}

impl Lifeline {
    pub fn new() -> io::Result<Self> {
        io::pipe().map(|(far, _near)| Self { far, _near })
    }

    /// The end that the child must inherit.
    pub fn far_end(&self) -> &PipeReader {
        &self.far
    }

    /// Ties the process `id` to it, or the group `-id`.
    #[cfg(target_os = "linux")]
    pub fn tie(&self, id: i32) {
        const F_SETSIG: i32 = 10;
        let far = std::os::fd::AsRawFd::as_raw_fd(&self.far);
        // SAFETY: the descriptor is open, and none of these commands takes a pointer.
        unsafe {
            libc::fcntl(far, libc::F_SETOWN, id);
            libc::fcntl(far, F_SETSIG, libc::SIGKILL);
            libc::fcntl(far, libc::F_SETFL, libc::O_ASYNC);
        }
    }

    #[cfg(not(target_os = "linux"))]
    pub fn tie(&self, _id: i32) {}
}

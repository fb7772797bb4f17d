//! Locks on files and folders. No wait for another process is unbounded.

use std::fs::{File, TryLockError};
use std::time::{Duration, Instant};

/// What came of asking for a lock.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Lock {
    /// It is ours until the file is closed.
    Held,
    /// Another process kept it for the whole wait.
    Busy,
    /// The file system has no locks, as some NFS mounts.
    Unsupported,
}

/// Takes the exclusive lock on `file`, waiting for at most `max_wait`.
pub fn within(file: &File, max_wait: Duration) -> Lock {
    let started = Instant::now();
    loop {
        match file.try_lock() {
            Ok(()) => return Lock::Held,
            Err(TryLockError::Error(_)) => return Lock::Unsupported,
            Err(TryLockError::WouldBlock) if started.elapsed() >= max_wait => return Lock::Busy,
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(1)),
        }
    }
}

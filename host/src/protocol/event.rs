//! What the runtime tells a program while it runs.

use super::report::Miss;
use std::time::Duration;

/// One thing that the program had to wait for.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Event {
    /// What was done.
    pub work: Work,
    /// For a miss, the time from the kernel's first launch until it was seen to be compiled. For
    /// tuning, the time in benchmarks, which results that end together share equally.
    pub took: Duration,
    /// The program's labels that were alive when the work began, the oldest first.
    pub labels: Vec<String>,
}

impl Event {
    /// An event for `work`, as the runtime makes it.
    pub fn new(work: Work, took: Duration, labels: Vec<String>) -> Self {
        Self { work, took, labels }
    }
}

/// The kinds of work that a bundle could have saved.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Work {
    /// A kernel was compiled.
    Miss(Miss),
    /// Candidates were raced, or the device's throughput was measured.
    Tuning {
        /// CubeCL's name for the tuner's table.
        table: String,
        /// The candidate that won, if it was a race.
        winner: Option<String>,
    },
}

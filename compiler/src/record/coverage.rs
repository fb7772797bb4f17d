//! What a freeze says of a range.

use crate::vary::Values;
use serde::Serialize;

/// How much of one workload's ranges was run as one device.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct RangeCoverage {
    /// The program, and the workload's name if it has one.
    pub workload: String,
    /// The card, or the back end of an attached device.
    pub device: String,
    /// Each as `--vary` takes it.
    pub ranges: Vec<String>,
    /// How many combinations they have.
    pub values: u64,
    /// How many of those were run.
    pub tried: u64,
    /// How many of the last of those brought nothing new.
    pub quiet: u64,
    /// Those that brought a kernel or a race.
    pub fruitful: Vec<Values>,
    /// The runs with other winners.
    pub replays: u64,
    /// How many of the last of those, with drawn values and winners, brought nothing new.
    pub quiet_replays: u64,
}

//! What the runs of one recording have shown.

use crate::backend::RecentCall;
use crate::execution::Execution;
use crate::launch::{RunResult, Tunings};
use crate::profile::races::Races;
use crate::project::vary::Values;
use frozen_kernels_bundle::{BuildId, Key, Manifest};
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Duration;

#[derive(Default)]
pub struct Findings {
    pub builds: BTreeMap<BuildId, Recorded>,
    pub races: Races,
    /// The results that one run leaves to all later ones: throughputs, and on a real device winners too.
    pub shared: Tunings,
    /// The builds and devices whose kernels CubeCL did not store, as on WGSL.
    pub unstored: Vec<Manifest>,
    pub newest_call: Option<RecentCall>,
    /// Whether the program has a tuner of its own, which may launch more in one run than in the next.
    pub times_itself: bool,
    pub execution: Execution,
    pub coverage: Vec<RangeCoverage>,
}

/// What one executable or library did in a recording.
#[derive(Default)]
pub struct Recorded {
    pub object: PathBuf,
    /// The kernels that its runs loaded, but for runs that a profile's winner has superseded.
    pub loaded: BTreeSet<Key>,
    /// The kernels that those runs launched, and that did not compile.
    pub rejected: BTreeSet<Key>,
    /// The only kernels to ship, if the recording is pruned.
    pub kept: Option<BTreeSet<Key>>,
    /// What CubeCL took to compile in the first runs, as it would in a cold start.
    pub compile_time: Duration,
}

/// How much of one workload's ranges was run as one device.
#[derive(Debug, Clone, Serialize)]
pub struct RangeCoverage {
    /// The program, and the workload's name if it has one.
    pub workload: String,
    /// The card, or the back end of an attached device.
    pub device: String,
    /// The ranges, each as `--vary` takes it.
    pub ranges: Vec<String>,
    /// How many combinations the ranges have.
    pub values: u64,
    /// How many combinations were run.
    pub tried: u64,
    /// How many combinations were run after the last one that brought something new.
    pub quiet: u64,
    /// The combinations that brought a kernel or a race.
    pub fruitful: Vec<Values>,
    /// The runs with other winners.
    pub replays: u64,
    /// How many draws were run after the last one that brought something new.
    pub quiet_replays: u64,
}

impl Findings {
    /// Takes in what holds of a run whether or not it is superseded.
    pub fn add_facts(&mut self, result: &RunResult, is_replay: bool) {
        self.newest_call = self.newest_call.take().max(result.trace.newest_call.clone());
        self.times_itself |= result.trace.timed;
        for process in &result.processes {
            let Some(build) = &process.build else { continue };
            let recorded = self.builds.entry(build.clone()).or_default();
            recorded.object = process.object.clone();
            let Some(outcome) = &process.outcome else { continue };
            if !is_replay {
                recorded.compile_time += Duration::from_secs_f64(outcome.report.compile_seconds);
            }
            for device in &outcome.devices {
                self.races.meet_device(&Manifest::of(
                    device,
                    build.clone(),
                    &process.runtime.cubecl,
                ));
            }
        }
    }
}

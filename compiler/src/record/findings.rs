//! What one run has shown, as far as a recording goes by it.

use crate::run::Run;
use frozen_kernels_bundle::{BuildId, Key, Manifest, Tuning, Verdict};
use frozen_kernels_host::session::Process;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

#[derive(Serialize, Deserialize)]
pub struct Findings {
    pub processes: Vec<Launches>,
    /// What it measured. Only the runs of a range have this filled in.
    pub tunings: Vec<(Manifest, Tuning)>,
    /// The builds whose kernels CubeCL did not store.
    pub unstored: Vec<Manifest>,
    pub newest_call: Option<String>,
    pub times_itself: bool,
    pub is_large: bool,
}

/// Those of one process.
#[derive(Serialize, Deserialize)]
pub struct Launches {
    pub build: BuildId,
    pub object: PathBuf,
    pub kernels: BTreeSet<Key>,
    pub rejected: BTreeSet<Key>,
    pub compile_time: Duration,
}

impl Launches {
    fn of(process: &Process) -> Option<Self> {
        let outcome = process.outcome.clone().unwrap_or_default();
        Some(Self {
            build: process.build.clone()?,
            object: process.object.clone(),
            kernels: outcome.kernels.into_keys().collect(),
            rejected: outcome.rejected,
            compile_time: Duration::from_secs_f64(outcome.report.compile_seconds),
        })
    }
}

impl Findings {
    pub fn of(run: &Run) -> Self {
        Self {
            processes: run.processes.iter().filter_map(Launches::of).collect(),
            tunings: Vec::new(),
            unstored: run.unstored(),
            newest_call: run.newest_call().map(|call| call.name.into()),
            times_itself: run.times_itself(),
            is_large: run.is_large(),
        }
    }

    /// Those of a server that has gone on to other values. Its time is counted at its end.
    pub fn midway(run: &Run, processes: &[Process]) -> Self {
        let untimed = |launches| Launches { compile_time: Duration::ZERO, ..launches };
        Self {
            processes: processes.iter().filter_map(Launches::of).map(untimed).collect(),
            ..Self::of(run)
        }
    }

    pub fn kernels(&self) -> impl Iterator<Item = (&BuildId, Key)> {
        self.processes.iter().flat_map(|it| it.kernels.iter().map(|&key| (&it.build, key)))
    }
}

/// The candidates that ran, if it is a race.
pub fn field(tuning: &Tuning) -> &[u32] {
    match &tuning.verdict {
        Verdict::Race { viable, .. } => viable,
        Verdict::Value(_) => &[],
    }
}

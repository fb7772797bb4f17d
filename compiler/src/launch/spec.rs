//! The description of one run.

use crate::backend::{Driver, Effort, Simulation};
use crate::project::Workload;
use crate::project::vary::Values;
use frozen_kernels_bundle::{BuildId, Key, Manifest, Tuning};
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;

/// Tells a race or a throughput of one build from all others.
pub type TuningId = (BuildId, Key);

/// Tuning results, each with the manifest of the build and device that it is for.
pub type Tunings = BTreeMap<TuningId, (Manifest, Tuning)>;

pub struct RunSpec<'a> {
    pub workload: &'a Workload,
    /// What the placeholders stand for. Only a server takes more than one set: its client is run for
    /// each, until one has made the server tune.
    pub values: Vec<Values>,
    pub driver: &'a dyn Driver,
    pub purpose: Purpose<'a>,
    pub simulation: Simulation<'a>,
    /// The efforts to try in turn if the simulation's does not do.
    pub fallbacks: Vec<Effort>,
    /// Variables to add to the program's environment.
    pub variables: Vec<(&'static str, OsString)>,
    /// Whether this is the command's first run, whose output is shown.
    pub is_first: bool,
    /// Whether the program has a private cache folder from its start, and not only after a timing.
    pub has_private_cache: bool,
}

pub enum Purpose<'a> {
    /// The program keeps what it compiles in `spool`, and takes `tunings` in place of measuring them.
    Record {
        spool: &'a Path,
        tunings: Tunings,
        /// The bundle that the freeze appends to.
        earlier: Option<&'a Path>,
    },
    /// The program starts as in production, and reports.
    Check,
    /// The program also has the user's terminal and cache folder, and no time limit.
    Run,
}

impl<'a> RunSpec<'a> {
    /// A run with no values, variables or fallbacks.
    pub fn new(workload: &'a Workload, driver: &'a dyn Driver, purpose: Purpose<'a>) -> Self {
        Self {
            workload,
            values: Vec::new(),
            driver,
            purpose,
            simulation: Simulation::default(),
            fallbacks: Vec::new(),
            variables: Vec::new(),
            is_first: false,
            has_private_cache: false,
        }
    }

    /// The workload and the device, with the n-th set of values.
    pub fn label_at(&self, n: usize) -> String {
        let label = self.workload.label_on(self.driver);
        match self.values.get(n).filter(|values| !values.is_empty()) {
            Some(values) => format!("{label} with {values}"),
            None => label,
        }
    }
}

impl Workload {
    /// The workload and the device, for messages.
    pub fn label_on(&self, driver: &dyn Driver) -> String {
        match driver.card_name() {
            Some(card) => format!("{self} as {card}"),
            None => format!("{self} on {}", driver.backend().name()),
        }
    }
}

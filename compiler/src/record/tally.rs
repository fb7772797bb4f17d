//! How far the runs of a freeze have come.

use super::findings::Findings;
use crate::Progress;
use crate::lane::Lane;
use frozen_kernels_bundle::Key;
use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

#[derive(Default)]
pub struct Tally {
    done: u64,
    /// The fewest runs that each lane still needs, by its spool.
    left: HashMap<PathBuf, u64>,
    kernels: HashSet<Key>,
}

impl Tally {
    pub fn expect(&mut self, lane: &Lane, left: u64) {
        self.left.insert(lane.spool.dir().to_owned(), left);
    }

    pub fn count(&mut self, lane: &Lane, findings: &Findings) -> Progress {
        self.done += 1;
        if let Some(left) = self.left.get_mut(lane.spool.dir()) {
            *left = left.saturating_sub(1);
        }
        self.kernels.extend(findings.kernels().map(|(_, key)| key));
        let (left, kernels) = (self.left.values().sum(), self.kernels.len() as u64);
        Progress::Runs { done: self.done, left, kernels }
    }
}

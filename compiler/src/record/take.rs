//! A lane's recording while it is made.

use super::findings::{Findings, Launches};
use crate::lane::{Lane, Recording};
use crate::stand_in::RecentCall;
use frozen_kernels_bundle::{BuildId, Key};
use std::collections::{BTreeMap, BTreeSet};

pub struct Take<'a> {
    pub lane: &'a Lane,
    pub recording: Recording,
    /// The kernels that are no news. A resumed freeze's spool has more, which must not change its course.
    pub seen: BTreeMap<BuildId, BTreeSet<Key>>,
    /// Whether the next run is the freeze's first, whose output is shown.
    pub is_first: bool,
}

impl<'a> Take<'a> {
    pub fn new(lane: &'a Lane, is_first: bool) -> Self {
        Self { lane, recording: Recording::new(), seen: lane.given.clone(), is_first }
    }

    pub fn has_settled(&self) -> bool {
        self.recording.values().any(|it| it.races.has_settled_any())
    }

    /// For runs that are no replay, since a cold start would compile the same.
    pub fn add_compile_time(&mut self, findings: &Findings) {
        for Launches { build, compile_time, .. } in &findings.processes {
            self.recording.entry(build.clone()).or_default().compile_time += *compile_time;
        }
    }

    /// Says whether the run launched a new kernel.
    pub fn add(&mut self, findings: &Findings) -> bool {
        let newest_call = findings.newest_call.as_deref().and_then(RecentCall::named);
        for manifest in findings.unstored.iter().filter(|it| self.lane.backend.owns(&it.platform)) {
            self.recording.entry(manifest.build.clone()).or_default().unstored =
                Some(manifest.clone());
        }
        let mut found = false;
        for process in &findings.processes {
            let recorded = self.recording.entry(process.build.clone()).or_default();
            recorded.object = process.object.clone();
            recorded.wanders |= findings.times_itself && findings.is_large;
            recorded.newest_call = recorded.newest_call.max(newest_call);
            recorded.loaded.extend(&process.kernels);
            recorded.rejected.extend(&process.rejected);
            if let Some(needed) = &mut recorded.needed {
                needed.extend(&process.kernels);
            }
            let seen = self.seen.entry(process.build.clone()).or_default();
            found |= !seen.is_superset(&process.kernels);
            seen.extend(&process.kernels);
        }
        found
    }
}

//! A lane: one device that a freeze records as, and what its runs have left.

use crate::backend::Backend;
use crate::profile::settle::Races;
use crate::run::Run;
use crate::spool::{Spool, Stock};
use crate::stand_in::{Machine, RecentCall};
use crate::target::CardSpec;
use frozen_kernels_bundle::{BuildId, Key};
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::Duration;

pub struct Lane {
    pub backend: &'static dyn Backend,
    /// `None` for the real device.
    pub machine: Option<Machine>,
    pub spool: Spool,
    pub role: Role,
    /// Set once its runs have succeeded.
    pub recording: OnceLock<Recording>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// It stands for every card with its SM count, whichever candidates win there.
    Untuned,
    /// Its kernels are only compared with those of other lanes.
    Witness,
    /// It stands for its own model, whose winners a profile or the device itself decides.
    Tuned,
}

impl Lane {
    /// The card that the stand-in answers as.
    pub fn card(&self) -> Option<&CardSpec> {
        self.machine.as_ref()?.cards.first()
    }

    pub fn recorded(&self, build: &BuildId) -> Option<&Recorded> {
        self.recording.get()?.get(build)
    }

    /// The kernels of `build` that are to be shipped.
    pub fn stocks(&self, build: &BuildId) -> Vec<Stock<'_>> {
        let needed = self.recorded(build).and_then(|recorded| recorded.needed.as_ref());
        self.spool.of(build).into_iter().map(|stock| Stock { needed, ..stock }).collect()
    }

    /// The kernels that are known by now to be shipped.
    pub fn to_assemble(&self, prunes: bool) -> Vec<Stock<'_>> {
        match self.role {
            Role::Witness => Vec::new(),
            Role::Tuned if prunes => {
                let builds = self.recording.get().into_iter().flat_map(Recording::keys);
                builds.flat_map(|build| self.stocks(build)).collect()
            }
            Role::Untuned | Role::Tuned => self.spool.all(),
        }
    }
}

/// What a lane's runs did, by build.
pub type Recording = BTreeMap<BuildId, Recorded>;

/// What one executable or library did in a lane.
#[derive(Default)]
pub struct Recorded {
    pub object: PathBuf,
    pub rejected: BTreeSet<Key>,
    /// With pruning, the kernels that the winners need.
    pub needed: Option<BTreeSet<Key>>,
    pub races: Races,
    pub compile_time: Duration,
    pub newest_call: Option<RecentCall>,
    /// Whether it has a tuner of its own, which may launch more kernels in one run than in the next.
    pub wanders: bool,
}

impl Recorded {
    /// From now on, only what later runs launch is kept.
    pub fn start_pruning(&mut self) {
        (self.needed, self.rejected) = (Some(BTreeSet::new()), BTreeSet::new());
    }
}

pub fn add(recording: &mut Recording, run: &Run, is_cold_start: bool) {
    for process in &run.processes {
        let Some(build) = &process.build else { continue };
        let recorded = recording.entry(build.clone()).or_default();
        recorded.object = process.object.clone();
        recorded.wanders |= run.times_itself() && run.is_large();
        recorded.newest_call = recorded.newest_call.max(run.newest_call());
        let Some(outcome) = &process.outcome else { continue };
        recorded.rejected.extend(&outcome.rejected);
        if is_cold_start {
            recorded.compile_time += Duration::from_secs_f64(outcome.report.compile_seconds);
        }
        if let Some(needed) = &mut recorded.needed {
            needed.extend(outcome.kernels.keys());
        }
    }
}

//! A lane: one device that a freeze records as, and what its runs have left.

use crate::backend::{Backend, Venue};
use crate::profile::settle::Races;
use crate::spool::{Spool, Stock};
use crate::stand_in::RecentCall;
use crate::target::CardSpec;
use frozen_kernels_bundle::profile::Profile;
use frozen_kernels_bundle::{BuildId, Key, Manifest, Tuning};
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::Duration;

pub struct Lane {
    pub backend: &'static dyn Backend,
    pub venue: Venue,
    pub spool: Spool,
    pub role: Role,
    /// The kernels that its spool was given, by another lane or by the bundle that is appended to.
    pub given: BTreeMap<BuildId, BTreeSet<Key>>,
    /// Whether there is such a bundle.
    pub appends: bool,
    /// That bundle's tuning results for this card.
    pub earlier_winners: Vec<(Manifest, Tuning)>,
    /// Set once its runs have succeeded.
    pub recording: OnceLock<Recording>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// It stands for every card with its SM count, whichever candidates win there.
    Untuned,
    /// It only shows whether the program launches other kernels with another number of SMs.
    Witness,
    /// It stands for its own model, whose winners a profile or the device itself decides.
    Tuned,
}

impl Lane {
    pub fn new(backend: &'static dyn Backend, venue: Venue, role: Role, dir: PathBuf) -> Self {
        let (given, appends, earlier_winners, recording) = Default::default();
        let spool = Spool::new(dir, backend);
        Self { backend, venue, spool, role, given, appends, earlier_winners, recording }
    }

    pub fn device_name(&self) -> &str {
        self.venue.card_name().unwrap_or(self.backend.name())
    }

    /// Whether `profile` has a say in its races.
    pub fn is_settled_by(&self, profile: &Profile) -> bool {
        self.role == Role::Tuned && !profile.is_empty()
    }

    /// The card that the stand-in answers as.
    pub fn card(&self) -> Option<&CardSpec> {
        self.venue.machine()?.cards.first()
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
    /// The kernels that its runs loaded.
    pub loaded: BTreeSet<Key>,
    pub rejected: BTreeSet<Key>,
    /// Its device, if CubeCL stored none of its kernels, as on WGSL.
    pub unstored: Option<Manifest>,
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

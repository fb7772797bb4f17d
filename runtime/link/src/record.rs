//! Recording: what differs while `freeze-kernels` freezes this process.
//!
//! A recording is a start with no bundle, whose disk cache is the tool's spool. Compiling is then no
//! miss, and the tool may overrule who won a race, so that the losers' kernels are recorded too.

use crate::adapter::{Needs, Tuner, Values};
use crate::linking::tuning::Referee;
use crate::settings::Settings;
use frozen_kernels_bundle::{Key, Verdict};
use frozen_kernels_host::session::{Replay, Request, Session};
use frozen_kernels_host::vars::CachePlace;
use std::path::PathBuf;

/// Whether `freeze-kernels` is recording this process.
pub fn is_freezing() -> bool {
    Session::current()
        .is_some_and(|session| matches!(session.request(), Ok(Request::Record { .. })))
}

/// The tool's request to record.
#[derive(Debug, Clone)]
pub struct Recording {
    pub spool: PathBuf,
    pub replay: Option<Replay>,
    /// Whether the device only pretends, and the tool will ship no timing.
    pub is_simulated: bool,
}

impl Recording {
    /// These take the place of the user's, which could keep it from seeing every kernel. Lockstep
    /// stays, since it bears on which kernels are launched.
    pub fn settings(&self, users: &Settings) -> Settings {
        Settings {
            lockstep: users.lockstep,
            bundle_paths: Some(Vec::new()),
            cache: CachePlace::At(self.spool.clone()),
            cache_size: Some(u64::MAX),
            ..Settings::default()
        }
    }

    pub fn needs(&self, lockstep: bool) -> Needs {
        let tuner = if self.is_simulated { Tuner::Exhaustive } else { Tuner::Thorough };
        Needs {
            values: Values::Required,
            tuner,
            tells_benchmarks: false,
            watches_reads: true,
            lockstep,
        }
    }
}

impl Referee for Recording {
    /// A race with no viable candidate listed is one that a profile has settled.
    fn rule(&self, key: Key, verdict: Verdict) -> Option<Verdict> {
        match (self.replay, verdict) {
            (Some(replay), Verdict::Race { viable, .. }) if !viable.is_empty() => {
                Some(Verdict::Race { winner: replay.winner(key, &viable)?, viable })
            }
            (_, verdict) => Some(verdict),
        }
    }

    /// The spool takes them in order to replay them; no bundle does.
    fn admits_made_up_timings(&self) -> bool {
        self.is_simulated
    }
}

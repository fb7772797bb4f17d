use super::port::{self, Port};
use super::{Effort, Run, Workload};
use crate::backend::{Backend, Venue};
use crate::vary::Values;
use frozen_kernels_bundle::cuda::DriverVersion;
use frozen_kernels_host::session::Request;
use std::ffi::OsString;
use std::path::PathBuf;

/// The particulars of one run.
#[derive(Clone)]
pub(crate) struct Setup<'a> {
    pub workload: &'a Workload,
    /// What its placeholders stand for. Only a server takes more than one set: its client is run for
    /// each, until one has made it tune.
    pub values: &'a [Values],
    pub backend: &'static dyn Backend,
    pub venue: Venue,
    /// Whether the program may also make the calls that the stand-in's version lacks.
    pub offers_newer_calls: bool,
    /// Whether the variants of a kernel take equally long by the program's own clock.
    pub ties: bool,
    pub effort: Effort,
    /// A folder that receives a tape of what the program reads back from the stand-in.
    pub tape: Option<PathBuf>,
    pub request: Request,
    pub variables: Vec<(&'static str, OsString)>,
    pub is_first: bool,
    pub cache_folder: CacheFolder,
}

/// Which cache folder a program on a made-up device has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum CacheFolder {
    Users,
    /// The user's, and a private one from the moment at which it may have taken a timing.
    Guarded,
    Private,
}

impl Setup<'_> {
    /// The oldest driver that `run` is known to work on, and a warning if that is newer than ours.
    pub fn driver_needed(&self, run: &Run) -> (Option<DriverVersion>, Option<String>) {
        let ours = self.venue.machine().map(|machine| machine.driver);
        match run.newest_call().filter(|call| Some(call.since) > ours) {
            Some(call) => (Some(call.since), Some(format!("the program {call}"))),
            None => (ours, None),
        }
    }

    /// The workload and the device.
    pub fn label(&self) -> String {
        match self.venue.card_name() {
            Some(card) => format!("{} as {card}", self.workload),
            None => format!("{} on {}", self.workload, self.backend.name()),
        }
    }

    /// The same with the n-th set of values.
    pub(super) fn label_at(&self, n: usize) -> String {
        match self.values.get(n).filter(|values| !values.is_empty()) {
            Some(values) => format!("{} with {values}", self.label()),
            None => self.label(),
        }
    }

    /// The workload with the n-th set of values.
    pub(super) fn filled(&self, n: usize, port: Option<&Port>) -> Workload {
        let mut values = self.values.get(n).cloned().unwrap_or_default();
        values.0.extend(port.map(|port| (port::NAME.into(), port.number().to_string())));
        self.workload.filled(&values)
    }

    /// The driver whose calls alone the program may make, if one was chosen.
    pub(super) fn held_to(&self) -> Option<DriverVersion> {
        self.venue.machine().map(|machine| machine.driver).filter(|_| !self.offers_newer_calls)
    }
}

use super::{Effort, Run, Workload};
use crate::backend::Backend;
use crate::stand_in::Machine;
use frozen_kernels_bundle::cuda::DriverVersion;
use frozen_kernels_host::session::Request;
use std::ffi::OsString;
use std::path::PathBuf;

/// The particulars of one run.
pub(crate) struct Setup<'a> {
    pub workload: &'a Workload,
    pub backend: &'static dyn Backend,
    /// What the stand-in answers as; `None` for the real device.
    pub machine: Option<Machine>,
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
}

impl Setup<'_> {
    /// The oldest driver that `run` is known to work on, and a warning if that is newer than ours.
    pub fn driver_needed(&self, run: &Run) -> (Option<DriverVersion>, Option<String>) {
        let ours = self.machine.as_ref().map(|machine| machine.driver);
        match run.newest_call().filter(|call| Some(call.since) > ours) {
            Some(call) => (Some(call.since), Some(format!("the program {call}"))),
            None => (ours, None),
        }
    }

    /// The driver whose calls alone the program may make, if one was chosen.
    pub(super) fn held_to(&self) -> Option<DriverVersion> {
        self.machine.as_ref().map(|machine| machine.driver).filter(|_| !self.offers_newer_calls)
    }
}

impl std::fmt::Display for Setup<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.machine.as_ref().and_then(|machine| machine.cards.first()) {
            Some(card) => write!(f, "{} as {}", self.workload, card.name),
            None => write!(f, "{} on {}", self.workload, self.backend.name()),
        }
    }
}

//! What one run on the stand-in may compute.

use crate::{Execute, Execution, SkipReason, machine};
use std::ffi::OsString;
use std::path::PathBuf;

/// How much more a run gets that failed for want of it.
const STEP: u64 = 8;
/// The stand-in's default budget of memory. It may take twice that.
const BYTES: u64 = 512 << 20;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Effort {
    None,
    /// Multiples of the default budget.
    Budget {
        work: u64,
        memory: u64,
    },
    /// Nothing is computed, and reads are answered from the tape in this folder.
    Taped(PathBuf),
}

impl From<Execute> for Effort {
    fn from(execute: Execute) -> Self {
        let both = |factor| Self::Budget { work: factor, memory: factor };
        match execute {
            Execute::None => Self::None,
            Execute::Budget(factor) => both(factor.get().into()),
            Execute::All => both(u64::MAX),
        }
    }
}

impl Effort {
    pub fn variable(&self) -> (&'static str, OsString) {
        const BUDGET: &str = "FREEZE_KERNELS_STAND_IN_BUDGET";
        match self {
            Self::None => (BUDGET, "none".into()),
            Self::Budget { work, memory } => (BUDGET, format!("{work} {memory}").into()),
            Self::Taped(folder) => ("FREEZE_KERNELS_STAND_IN_PLAY_TAPE", folder.into()),
        }
    }

    /// The same with little more work than a self-test takes.
    pub fn brief(&self) -> Option<Self> {
        let Self::Budget { memory, .. } = *self else { return None };
        Some(Self::Budget { work: 0, memory })
    }

    /// The multiple of the default budget that covers this one.
    pub fn factor(&self) -> Option<u64> {
        let Self::Budget { work, memory } = *self else { return None };
        Some(work.max(memory))
    }

    /// A budget with more of what a run lacked. Memory grows to a quarter of the machine's at most.
    pub fn raised(&self, execution: &Execution) -> Option<Self> {
        let Self::Budget { mut work, mut memory } = *self else { return None };
        if execution.lacked(SkipReason::Work) {
            work = work.saturating_mul(STEP);
        }
        if execution.lacked(SkipReason::Memory) {
            memory = memory.saturating_mul(STEP).min(machine::memory() / 4 / BYTES).max(memory);
        }
        Some(Self::Budget { work, memory }).filter(|raised| raised != self)
    }
}

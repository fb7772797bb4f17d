//! What the stand-in notes of a run.

use super::RecentCall;
use crate::{Execution, KernelFault, UncomputedRead};
use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

/// What the stand-in was handed, by all processes of one run.
#[derive(Debug, Clone, Default, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Journal {
    /// Modules of machine code.
    pub cubins: u64,
    /// Modules of PTX, which a real driver would have had to compile.
    pub ptx: u64,
    /// Whether a kernel was launched.
    pub launched: bool,
    /// Why it refused modules.
    pub refused: BTreeSet<String>,
    /// The calls that it lacks.
    pub lacking: BTreeSet<String>,
    /// What it computed.
    pub execution: Execution,
    /// Whether the program read the device's clock outside CubeCL's tuner.
    #[serde(skip)]
    pub(crate) timed: bool,
    /// Where the program has CubeCL keep its cache, if it chose that itself.
    #[serde(skip)]
    pub(crate) own_folder: Option<PathBuf>,
    /// Whether a tape could not be recorded, or did not fit what was read.
    #[serde(skip)]
    pub(crate) untaped: bool,
    /// The newest of the calls that were made and that not every driver has.
    #[serde(skip)]
    pub(crate) newest_call: Option<RecentCall>,
}

impl Journal {
    /// Reads the journal at `path`. There is none if the program never used CUDA.
    pub fn read(path: &Path) -> Self {
        let mut journal = Self::default();
        let text = fs::read_to_string(path).unwrap_or_default();
        for (event, detail) in text.lines().filter_map(|line| line.split_once(' ')) {
            match event {
                "cubin" => journal.cubins += 1,
                "ptx" => journal.ptx += 1,
                "launch" => journal.launched = true,
                "worked" => journal.execution.count(detail),
                "misread" => {
                    journal.execution.uncomputed_reads.extend(UncomputedRead::parse(detail))
                }
                "fault" => journal.execution.faults.extend(KernelFault::parse(detail)),
                "called" => {
                    journal.newest_call = journal.newest_call.max(RecentCall::named(detail))
                }
                "timed" => journal.timed = true,
                "folder" => journal.own_folder = Some(detail.into()),
                "untaped" => journal.untaped = true,
                "refused" => journal.refused.extend([detail.to_owned()]),
                "lacks" => journal.lacking.extend([detail.to_owned()]),
                _ => {}
            }
        }
        journal
    }
}

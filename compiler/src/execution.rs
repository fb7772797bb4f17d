//! How much the stand-in may compute, and its account of what it did.

use serde::Serialize;
use std::collections::BTreeSet;
use std::num::NonZero;
use std::path::PathBuf;

const FAULTS_SHOWN: usize = 5;

/// How much the stand-in driver computes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Execute {
    /// No kernel runs.
    None,
    /// So many times the default budget of work and memory.
    Budget(NonZero<u32>),
    /// Every kernel runs, but for tuning's benchmarks.
    All,
}

impl Default for Execute {
    fn default() -> Self {
        Self::Budget(NonZero::<u32>::MIN)
    }
}

impl std::str::FromStr for Execute {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match &*text.trim().to_ascii_lowercase() {
            "all" => Ok(Self::All),
            "none" => Ok(Self::None),
            "default" => Ok(Self::default()),
            factor => match factor.strip_suffix('x').unwrap_or(factor).trim_end().parse() {
                Ok(factor) => Ok(Self::Budget(factor)),
                Err(_) => Err(format!(
                    "{text:?} is not all, none, or a whole multiple of the default budget, such as 10x"
                )),
            },
        }
    }
}

/// What the stand-in computed in one run, or in several.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Execution {
    /// Launches that ran.
    pub executed: u64,
    /// Launches that did not run, or not to their end.
    pub skipped: u64,
    /// Launches that only benchmarked. They never run.
    pub benchmarks: u64,
    /// The work that was done, in the units of the budget.
    pub work: u64,
    /// If a run failed and was repeated, the largest multiple of the default budget that one got.
    pub raised_to: Option<u64>,
    /// Memory that the program read back, and that may not hold what it would on a card.
    pub uncomputed_reads: BTreeSet<UncomputedRead>,
    /// The first fault of each kernel that had one.
    pub faults: BTreeSet<KernelFault>,
    /// Files that the program wrote to its cache folder after a launch, and that were not kept.
    #[serde(serialize_with = "lossy")]
    pub discarded: BTreeSet<PathBuf>,
    /// Whether the program may have stored made-up timings where they could not be discarded.
    pub may_keep_timings: bool,
}

fn lossy<S: serde::Serializer>(paths: &BTreeSet<PathBuf>, out: S) -> Result<S::Ok, S::Error> {
    out.collect_seq(paths.iter().map(|path| path.to_string_lossy()))
}

/// A read of memory that was not computed.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[non_exhaustive]
pub struct UncomputedRead {
    /// Why.
    pub reason: SkipReason,
    /// The kernel that was skipped first. `None` if an upload was dropped.
    pub kernel: Option<String>,
}

/// Why something was not computed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SkipReason {
    /// It takes more work than the budget has left.
    Work,
    /// It takes more memory than the budget has left.
    Memory,
    /// The kernel has a [`KernelFault`].
    Fault,
    /// The kernel is a cubin, and the runtime did not hand over its PTX.
    NoPtx,
    /// Execution is off.
    Off,
}

/// Why a kernel could not be executed.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[non_exhaustive]
pub struct KernelFault {
    /// Its entry point.
    pub kernel: String,
    /// The line of its PTX, from 1.
    pub line: u32,
    /// What went wrong.
    pub what: String,
    /// The text of that line.
    pub text: String,
}

impl UncomputedRead {
    /// `<reason> <kernel>`, as in the journal.
    pub(crate) fn parse(detail: &str) -> Option<Self> {
        let (reason, kernel) = detail.split_once(' ')?;
        let reason = match reason {
            "work" => SkipReason::Work,
            "memory" => SkipReason::Memory,
            "fault" => SkipReason::Fault,
            "no_ptx" => SkipReason::NoPtx,
            _ => SkipReason::Off,
        };
        Some(Self { reason, kernel: (!kernel.is_empty()).then(|| kernel.to_owned()) })
    }

    fn warning(&self) -> String {
        const MORE: &str = "Pass --execute all, or a larger budget such as --execute 10x";
        let (why, cure) = match self.reason {
            SkipReason::Work => ("it takes more work than the budget had left", MORE),
            SkipReason::Memory => ("it takes more memory than the budget had left", MORE),
            SkipReason::Off => ("of --execute none", "Leave that out, or pass --execute all"),
            SkipReason::Fault => (
                "of a fault, which --execute all does not cure",
                "Mend the kernel, or freeze on a card with --target cuda",
            ),
            SkipReason::NoPtx => (
                "it got the cubin without its PTX, which --execute all does not cure",
                "Update frozen-kernels",
            ),
        };
        let source = match &self.kernel {
            Some(kernel) => format!("kernel {kernel}, which the stand-in skipped"),
            None => "an upload that the stand-in dropped".into(),
        };
        format!(
            "the program read back memory that depends on {source} because {why}. It may have taken \
             another path than on a GPU, and printed wrong results. {cure}"
        )
    }
}

impl KernelFault {
    /// The four fields between tabs, as in the journal.
    pub(crate) fn parse(detail: &str) -> Option<Self> {
        let [kernel, line, what, text] = detail.splitn(4, '\t').collect::<Vec<_>>()[..] else {
            return None;
        };
        Some(Self {
            kernel: kernel.into(),
            line: line.parse().ok()?,
            what: what.into(),
            text: text.into(),
        })
    }

    fn warning(&self) -> String {
        let Self { kernel, line, what, text } = self;
        format!("the stand-in skipped kernel {kernel}: {what}, in line {line} of its PTX: {text}")
    }
}

impl Execution {
    /// The four counts between spaces, as in the journal.
    pub(crate) fn count(&mut self, detail: &str) {
        let Self { executed, skipped, benchmarks, work, .. } = self;
        for (total, count) in
            [executed, skipped, benchmarks, work].into_iter().zip(detail.split(' '))
        {
            *total += count.parse().unwrap_or(0);
        }
    }

    pub(crate) fn absorb(&mut self, other: &Self) {
        let Self {
            executed,
            skipped,
            benchmarks,
            work,
            raised_to,
            uncomputed_reads,
            faults,
            discarded,
            may_keep_timings,
        } = other.clone();
        self.executed += executed;
        self.skipped += skipped;
        self.benchmarks += benchmarks;
        self.work += work;
        self.raised_to = self.raised_to.max(raised_to);
        self.uncomputed_reads.extend(uncomputed_reads);
        self.faults.extend(faults);
        self.discarded.extend(discarded);
        self.may_keep_timings |= may_keep_timings;
    }

    pub(crate) fn lacked(&self, reason: SkipReason) -> bool {
        self.uncomputed_reads.iter().any(|read| read.reason == reason)
    }

    /// Why the program's results may be wrong.
    pub(crate) fn doubts(&self) -> Vec<String> {
        let faults = self.faults.iter().take(FAULTS_SHOWN).map(KernelFault::warning);
        let more = self.faults.len().checked_sub(FAULTS_SHOWN).filter(|more| *more > 0);
        let more = more.map(|more| format!("{more} more kernels had faults; --json lists them"));
        faults
            .chain(more)
            .chain(self.uncomputed_reads.first().map(UncomputedRead::warning))
            .collect()
    }

    /// What the user should be told, once for all runs.
    pub(crate) fn warnings(&self) -> Vec<String> {
        let timings = "the program times kernels or keeps a kernel cache by itself, and timings on the \
            stand-in are made up. If it has stored them, remove them, or have it store none while \
            frozen_kernels::is_stand_in()";
        self.doubts().into_iter().chain(self.may_keep_timings.then(|| timings.into())).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_budget_is_read_as_people_type_it() {
        let ten = Execute::Budget(10.try_into().unwrap());
        for (text, expected) in
            [("ALL", Execute::All), ("None\r", Execute::None), ("10", ten), (" 10 X", ten)]
        {
            assert_eq!(text.parse(), Ok(expected));
        }
        for text in ["", "0", "-1", "1.5x", "10s", "2G", "99999999999x"] {
            assert!(text.parse::<Execute>().unwrap_err().contains("such as 10x"));
        }
    }
}

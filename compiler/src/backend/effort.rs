//! What one run on the stand-in may compute.

use crate::execution::Execution;
use crate::machine;
use freeze_kernels_stand_in::protocol::{Factors, SkipReason};
use std::num::NonZero;

/// How much more a run gets that failed for want of it.
const STEP: u64 = 8;
/// The stand-in's default budget of memory. It may take twice that.
const BYTES: u64 = 512 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Effort {
    /// No kernel runs.
    None,
    /// Multiples of the default budget. A factor of 0 for work covers little more than a self-test.
    Budget(Factors),
    /// No kernel runs, and what the program reads back comes from the run's tape.
    Taped,
}

impl Default for Effort {
    fn default() -> Self {
        Self::times(1)
    }
}

impl std::str::FromStr for Effort {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match &*text.trim().to_ascii_lowercase() {
            "all" => Ok(Self::ALL),
            "none" => Ok(Self::None),
            "default" => Ok(Self::default()),
            factor => {
                match factor.strip_suffix('x').unwrap_or(factor).trim_end().parse::<NonZero<u32>>()
                {
                    Ok(factor) => Ok(Self::times(factor.get().into())),
                    Err(_) => Err(format!(
                        "{text:?} is not all, none, or a whole multiple of the default budget, such as 10x"
                    )),
                }
            }
        }
    }
}

impl Effort {
    pub const ALL: Self = Self::times(u64::MAX);

    const fn times(factor: u64) -> Self {
        Self::Budget(Factors { work: factor, memory: factor })
    }

    pub fn budget(self) -> Option<Factors> {
        if let Self::Budget(factors) = self { Some(factors) } else { None }
    }

    /// A brief budget with the same memory, and then this one.
    pub fn after_a_brief_try(self) -> Vec<Self> {
        let brief = self.budget().map(|factors| Self::Budget(Factors { work: 0, ..factors }));
        brief.into_iter().chain([self]).collect()
    }

    pub fn is_brief(self) -> bool {
        self.budget().is_some_and(|factors| factors.work == 0)
    }

    /// A budget with more of what a run lacked. Memory grows to a quarter of the machine's at most.
    pub fn raised(self, execution: &Execution) -> Option<Self> {
        let Factors { mut work, mut memory } = self.budget()?;
        if execution.lacked(SkipReason::Work) {
            work = work.saturating_mul(STEP);
        }
        if execution.lacked(SkipReason::Memory) {
            memory = memory.saturating_mul(STEP).min(machine::memory() / 4 / BYTES).max(memory);
        }
        Some(Self::Budget(Factors { work, memory })).filter(|raised| *raised != self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_budget_is_read_as_people_type_it() {
        let ten = Effort::times(10);
        for (text, expected) in
            [("ALL", Effort::ALL), ("None\r", Effort::None), ("10", ten), (" 10 X", ten)]
        {
            assert_eq!(text.parse(), Ok(expected));
        }
        for text in ["", "0", "-1", "1.5x", "10s", "2G", "99999999999x"] {
            assert!(text.parse::<Effort>().unwrap_err().contains("such as 10x"));
        }
    }
}

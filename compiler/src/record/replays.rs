//! Which replays follow a program's first run on the stand-in, and when they end.
//!
//! CubeCL's tuner compiles each candidate as it is benchmarked. A winner can need other kernels when
//! it runs for real, and can change what later operations see. So the program runs again with each
//! candidate winning in turn, and then with drawn winners.
//!
//! With every race settled by a profile, CubeCL's threads still race for tensors, and one run can
//! have another form of a kernel than the next. So a large program is then simply run a few times.
//!
//! A small program with a tuner of its own sees other timings in each draw. A large one could walk
//! through its variants for hours, so for it they all tie, and it takes one path. If it has a time
//! limit, it gets further along that in each replay, since less is left to compile.

use super::findings::Findings;
use frozen_kernels_host::session::Replay;

/// A program whose kernels never repeat would otherwise be replayed for ever.
pub const MAX: u32 = 500;
/// Draws go on until this many in a row find nothing new.
const QUIET_DRAWS: u32 = 32;
/// The same for a program that only times kernels itself, which may be no tuning at all. Each draw
/// that finds something adds one.
const QUIET_DRAWS_AT_FIRST: u32 = 8;
/// The same where its timings tie.
const QUIET_TIES: u32 = 2;
/// The same for a large program whose races are all settled.
const QUIET_REPEATS: u32 = 8;
/// Compiling can use up a large program's time limit before it times anything. It gets at most this
/// many replays, unless it then shows that it tunes.
const PRECAUTIONS: u32 = 4;

/// What the runs so far say of the program.
#[derive(Default)]
pub struct Evidence {
    /// The most candidates that a race of CubeCL's tuner had.
    pub widest_race: u32,
    /// Whether a profile has settled any of them.
    pub has_settled: bool,
    /// Whether it read the device's clock outside that tuner.
    pub times_itself: bool,
    /// Whether a run had many kernels.
    pub is_large: bool,
}

impl Evidence {
    pub fn note(&mut self, findings: &Findings) {
        self.times_itself |= findings.times_itself;
        self.is_large |= findings.is_large;
    }

    pub fn has_races(&self) -> bool {
        self.widest_race > 1
    }
}

#[derive(Default)]
pub struct Schedule {
    replays: u32,
    /// The place in every race that wins next.
    nth: u32,
    /// The draws since the last one that found something.
    quiet: u32,
    /// The draws that did.
    fruitful: u32,
}

impl Schedule {
    pub fn next(&self, evidence: &Evidence) -> Option<Replay> {
        if self.quiet >= self.quiet_needed(evidence) {
            None
        } else if evidence.has_races() && self.nth < evidence.widest_race {
            Some(Replay::Nth(self.nth))
        } else {
            Some(Replay::Drawn(self.replays))
        }
    }

    /// The fewest replays that are still to come.
    pub fn left(&self, evidence: &Evidence) -> u32 {
        let turns = if evidence.has_races() { evidence.widest_race } else { 0 };
        turns.saturating_sub(self.nth) + self.quiet_needed(evidence).saturating_sub(self.quiet)
    }

    pub fn quiet_needed(&self, evidence: &Evidence) -> u32 {
        if evidence.has_races() {
            QUIET_DRAWS
        } else if evidence.has_settled && evidence.is_large {
            QUIET_REPEATS
        } else if evidence.times_itself && evidence.is_large {
            QUIET_TIES
        } else if evidence.times_itself {
            QUIET_DRAWS.min(QUIET_DRAWS_AT_FIRST + self.fruitful)
        } else {
            u32::from(evidence.is_large && self.replays < PRECAUTIONS)
        }
    }

    /// Takes account of a replay, and of whether it found a new kernel.
    pub fn note(&mut self, replay: Replay, found: bool) {
        self.replays += 1;
        match replay {
            Replay::Nth(_) => self.nth += 1,
            Replay::Drawn(_) if found => (self.quiet, self.fruitful) = (0, self.fruitful + 1),
            Replay::Drawn(_) => self.quiet += 1,
        }
    }
}

//! The runs that a schedule asks for, and which of them one start of a server can make.

use crate::launch::TuningId;
use crate::project::Workload;
use crate::project::vary::{Point, Space};
use std::collections::BTreeMap;

/// The most runs for one start of a server. More would leave cores idle.
const RUNS_A_START: usize = 32;
/// Draws take their timings from this seed on, far from the seeds that people give to `check`.
const FIRST_SEED_OF_DRAWS: u64 = 1 << 40;

/// The candidate that is to win each race. A race that is not listed is run.
pub type Winners = BTreeMap<TuningId, u32>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    First,
    Turn,
    Draw(u32),
}

#[derive(Clone)]
pub struct Run {
    pub point: Point,
    pub phase: Phase,
    pub winners: Winners,
}

/// The runs of one start of the program, which are all of one phase. Only a server makes several.
pub struct Start {
    pub runs: Vec<Run>,
    /// The winners of all those runs.
    pub winners: Winners,
}

impl Start {
    /// Puts `runs` on as few starts as is sound. A server ends with the first run that tunes, so
    /// if first runs `will_tune`, each gets a start of its own.
    pub fn of(runs: Vec<Run>, workload: &Workload, space: &Space, will_tune: bool) -> Vec<Self> {
        let server_of = |run: &Run| {
            let mut values = space.values(&run.point);
            values.0.retain(|name, _| workload.tells_the_program(name));
            values
        };
        let mut starts = Vec::<Self>::new();
        for run in runs {
            let may_share = workload.is_server() && !(will_tune && run.phase == Phase::First);
            let has_room = |start: &&mut Self| {
                let agrees = |(id, ours)| start.winners.get(id).is_none_or(|its| its == ours);
                start.runs.len() < RUNS_A_START
                    && start.runs[0].phase == run.phase
                    && run.winners.iter().all(agrees)
                    && server_of(&start.runs[0]) == server_of(&run)
            };
            match may_share.then(|| starts.iter_mut().find(has_room)).flatten() {
                Some(start) => {
                    start.winners.extend(run.winners.clone());
                    start.runs.push(run);
                }
                None => starts.push(Self { winners: run.winners.clone(), runs: vec![run] }),
            }
        }
        starts
    }

    pub fn is_replay(&self) -> bool {
        self.runs[0].phase != Phase::First
    }

    /// The seed of the stand-in's timings.
    pub fn seed(&self) -> u64 {
        if let Phase::Draw(n) = self.runs[0].phase { FIRST_SEED_OF_DRAWS + u64::from(n) } else { 0 }
    }
}

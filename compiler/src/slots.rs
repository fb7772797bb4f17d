//! How many programs and assemblers run at once.

use crate::machine;
use std::num::NonZero;
use std::sync::{Condvar, Mutex, MutexGuard};

const MAX: u64 = 1024;
/// About what a recording takes with a small model, and `ptxas` with a large kernel.
const MEMORY_A_JOB: u64 = 3 << 29;
/// The pipes, locks and folders that are open while a program starts. As many are kept for ourselves.
const DESCRIPTORS_A_JOB: u64 = 16;

pub struct Slots {
    pub count: usize,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// How many may be in use. It shrinks when memory has run out.
    limit: usize,
    in_use: usize,
    /// The jobs that run alone, or wait to. No other starts meanwhile.
    wanting_quiet: usize,
    ever_taken: u64,
}

/// The right to run one job. It is free again once it is dropped.
pub struct Slot<'a> {
    slots: &'a Slots,
    /// Its place among all that were taken, unless another was in use by then.
    first_in_use: Option<u64>,
    is_exclusive: bool,
}

/// By default one job a core, as far as the memory goes. Never more than the descriptors allow.
fn jobs_that_fit(chosen: Option<u64>, cores: u64, memory: u64, descriptors: u64) -> usize {
    let wanted = chosen.unwrap_or(cores.min(memory / MEMORY_A_JOB));
    wanted.min((descriptors / DESCRIPTORS_A_JOB).saturating_sub(1)).clamp(1, MAX) as usize
}

impl Slots {
    pub fn new(jobs: Option<NonZero<usize>>) -> Self {
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get) as u64;
        let chosen = jobs.map(|jobs| jobs.get() as u64);
        let count = jobs_that_fit(chosen, cores, machine::memory(), machine::descriptors());
        let state = Mutex::new(State { limit: count, ..State::default() });
        Self { count, state, changed: Condvar::new() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn take(&self) -> Slot<'_> {
        self.take_unless(|state| state.in_use >= state.limit || state.wanting_quiet > 0, false)
    }

    /// Waits until nothing else runs, and lets nothing else start.
    pub fn take_alone(&self) -> Slot<'_> {
        self.state().wanting_quiet += 1;
        self.take_unless(|state| state.in_use > 0, true)
    }

    fn take_unless(&self, must_wait: impl Fn(&State) -> bool, is_exclusive: bool) -> Slot<'_> {
        let mut state = self.changed.wait_while(self.state(), |state| must_wait(state)).unwrap();
        state.in_use += 1;
        state.ever_taken += 1;
        let first_in_use = (state.in_use == 1).then_some(state.ever_taken);
        Slot { slots: self, first_in_use, is_exclusive }
    }

    /// Runs half as many jobs from now on.
    pub fn halve(&self) {
        let mut state = self.state();
        state.limit = state.limit.div_ceil(2);
    }
}

impl Slot<'_> {
    /// Whether another job has run at any time since it was taken.
    pub fn has_had_company(&self) -> bool {
        self.first_in_use != Some(self.slots.state().ever_taken)
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        let mut state = self.slots.state();
        state.in_use -= 1;
        state.wanting_quiet -= usize::from(self.is_exclusive);
        self.slots.changed.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn jobs_fit_the_memory_and_the_descriptors() {
        let (ample, gibibyte) = (u64::MAX, 1 << 30);
        assert_eq!(jobs_that_fit(None, 64, ample, ample), 64);
        assert_eq!(jobs_that_fit(None, 64, 6 * gibibyte, ample), 4);
        assert_eq!(jobs_that_fit(None, 64, gibibyte, ample), 1);
        assert_eq!(jobs_that_fit(Some(8), 2, gibibyte, ample), 8);
        assert_eq!(jobs_that_fit(Some(200), 2, ample, 64), 3);
    }

    #[test]
    fn a_slot_knows_whether_it_was_alone() {
        let slots = Slots::new(NonZero::new(2));
        let first = slots.take();
        assert!(!first.has_had_company());
        assert!(slots.take().has_had_company() && first.has_had_company());
        drop(first);
        assert!(!slots.take_alone().has_had_company());
    }
}

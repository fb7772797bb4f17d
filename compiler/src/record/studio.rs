//! Making one run of a recording, and judging it.

use super::findings::Findings;
use super::replays::Evidence;
use super::tally::Tally;
use crate::backend::vulkan::WGSL_ADVICE;
use crate::backend::{self, Toolchains};
use crate::lane::Lane;
use crate::run::{CacheFolder, Effort, Run, Runner, Setup, Workload};
use crate::slots::Slots;
use crate::spool::Spool;
use crate::vary::Values;
use crate::{Error, Execution, FreezeOptions, Progress};
use frozen_kernels_bundle::profile::Profile;
use frozen_kernels_host::session::{Replay, Request};
use std::sync::{Arc, Mutex};
use tempfile::TempDir;

/// Replays take seeds from here on, far from those that people give to `check`.
const REPLAY_SEEDS: u64 = 1 << 40;

/// What all runs of a freeze share.
pub struct Studio<'a> {
    pub runner: &'a Runner,
    pub toolchains: &'a Toolchains<'a>,
    pub options: &'a FreezeOptions,
    pub profile: &'a Profile,
    pub slots: &'a Slots,
    pub progress: &'a (dyn Fn(Progress) + Sync),
    /// What the stand-in has computed, in all lanes.
    pub execution: Mutex<Execution>,
    pub tally: Mutex<Tally>,
}

/// What is to be run.
pub struct Shot<'a> {
    pub lane: &'a Lane,
    /// The lane's, or a view of it.
    pub spool: &'a Spool,
    pub workload: &'a Workload,
    pub values: &'a [Values],
    pub replay: Option<Replay>,
    pub evidence: &'a Evidence,
    /// Of a range's values, only the first is.
    pub is_announced: bool,
    /// Whether it is the freeze's first, whose output is shown.
    pub is_first: bool,
}

/// What a first run leaves to its replays.
#[derive(Clone)]
pub struct Memory {
    /// What it took to succeed.
    effort: Effort,
    /// What it read back. With that, a replay takes the same path and executes nothing.
    tape: Option<Arc<TempDir>>,
    /// Whether a replay has failed for computing little.
    needs_full_effort: bool,
}

impl Studio<'_> {
    /// For runs that have no tape to go by.
    pub fn no_memory(&self) -> Memory {
        Memory { effort: self.runner.execute.into(), tape: None, needs_full_effort: false }
    }

    /// For a first run, which then makes a tape.
    pub fn blank_memory(&self, lane: &Lane) -> Result<Memory, Error> {
        let memory = self.no_memory();
        let computes = lane.venue.machine().is_some() && memory.effort != Effort::None;
        let tape = computes.then(|| self.runner.new_dir().map(Arc::new)).transpose()?;
        Ok(Memory { tape, ..memory })
    }

    pub fn warn(&self, warning: impl Into<String>) {
        (self.progress)(Progress::Warning(warning.into()));
    }

    /// Notes that a lane needs at least so many more runs.
    pub fn expect(&self, lane: &Lane, runs: u64) {
        self.tally.lock().unwrap().expect(lane, runs);
    }

    pub fn count(&self, lane: &Lane, findings: &Findings) {
        let progress = self.tally.lock().unwrap().count(lane, findings);
        (self.progress)(progress);
    }

    pub fn run(&self, shot: &Shot, memory: &mut Memory) -> Result<Run, Error> {
        let Shot { lane, spool, workload, values, replay, evidence, is_announced, is_first } =
            *shot;
        let seed = match replay {
            Some(Replay::Drawn(draw)) => REPLAY_SEEDS + u64::from(draw),
            _ => 0,
        };
        let mut setup = Setup {
            workload,
            values,
            backend: lane.backend,
            venue: lane.venue.with_seed(seed),
            offers_newer_calls: self.options.driver.is_none(),
            ties: replay.is_none() || evidence.is_large,
            effort: memory.effort.clone(),
            tape: None,
            request: Request::Record {
                spool: spool.dir().to_owned(),
                replay,
                is_simulated: !lane.venue.is_real(),
            },
            variables: self.toolchains.of_backend(lane.backend).variables(),
            is_first,
            cache_folder: CacheFolder::Guarded,
        };
        let slot = self.slots.take();
        match replay {
            None if is_announced => (self.progress)(Progress::Recording(setup.label())),
            None => {}
            Some(_) => (self.progress)(Progress::Replaying(setup.label())),
        }
        let mut attempt = |setup: &mut Setup| match replay {
            None => self.run_first(setup, memory),
            Some(_) => self.run_again(setup, memory, evidence),
        };
        let mut run = attempt(&mut setup)?;
        // Programs that run side by side can collide on a file, or use up the memory.
        if run.may_have_failed_by_chance() && (slot.has_had_company() || run.was_killed()) {
            if run.was_killed() {
                self.slots.halve();
            }
            drop(slot);
            let _alone = self.slots.take_alone();
            (self.progress)(Progress::Retrying(format!("{} ({})", run.label, run.status)));
            match attempt(&mut setup) {
                // The failure says more than that its repetition took too long.
                Err(Error::TimedOut { .. }) => {}
                again => run = again?,
            }
        }
        self.judge(lane, &run)?;
        // What a brief replay skipped says nothing of the user's budget.
        if Some(&setup.effort) != memory.effort.brief().as_ref() {
            self.execution.lock().unwrap().absorb(&run.execution());
        }
        Ok(run)
    }

    fn run_first(&self, setup: &mut Setup, memory: &mut Memory) -> Result<Run, Error> {
        setup.tape = memory.tape.as_ref().map(|tape| tape.path().to_owned());
        let run = self.runner.persistently(setup)?;
        memory.effort = setup.effort.clone();
        memory.tape.take_if(|_| run.is_untaped());
        Ok(run)
    }

    /// A program that reads something else this time, or checks it against fresh data, cannot be
    /// served from the tape. Its replays execute. Those that only look for a tuner of its own do so
    /// briefly, or executing would use up its time limit.
    fn run_again(
        &self,
        setup: &mut Setup,
        memory: &mut Memory,
        evidence: &Evidence,
    ) -> Result<Run, Error> {
        if let Some(tape) = &memory.tape {
            setup.effort = Effort::Taped(tape.path().to_owned());
            let run = self.runner.persistently(setup)?;
            if run.status.success() && !run.is_untaped() {
                return Ok(run);
            }
            (memory.tape, setup.effort) = (None, memory.effort.clone());
        }
        let may_be_brief = !evidence.has_races() && !memory.needs_full_effort;
        if let Some(brief) = memory.effort.brief().filter(|_| may_be_brief) {
            setup.effort = brief;
            let run = self.runner.persistently(setup)?;
            if run.status.success() {
                return Ok(run);
            }
            (memory.needs_full_effort, setup.effort) = (true, memory.effort.clone());
        }
        self.runner.persistently(setup)
    }

    fn judge(&self, lane: &Lane, run: &Run) -> Result<(), Error> {
        let toolchain = self.toolchains.of_backend(lane.backend);
        match run.diagnose() {
            Err(error) if error.failed_run().is_some() => {
                return Err(toolchain.blame(error.to_string()).unwrap_or(error));
            }
            result => result?,
        }
        if run.outcomes().any(|outcome| !outcome.rejected.is_empty() && outcome.report.wgsl == 0) {
            let symptom = format!("{} launched kernels that did not compile.", run.label);
            toolchain.blame(symptom).map_or(Ok(()), Err)?;
        }
        let mut devices = run.devices();
        devices.retain(|device| lane.backend.owns(&device.platform()));
        if let Some(other) = devices.iter().find(|device| !lane.venue.has(device)) {
            return Err(Error::Bypassed { run: run.label.clone(), found: other.to_string() });
        }
        let report = run.report();
        if run.is_on_wgsl(lane.backend) {
            self.warn(format!(
                "the program's kernels are WGSL, which CubeCL compiles at every start. The bundle \
                 gets only the driver's cache and tuning results. {WGSL_ADVICE}"
            ));
        } else if devices.is_empty() || report.jit + report.disk == 0 {
            return Err(Error::NothingRecorded {
                run: run.label.clone(),
                advice: backend::without_kernels(lane.backend, &run.devices()),
            });
        }
        run.warnings().map(Progress::Warning).for_each(self.progress);
        if run.is_cut_short() {
            (self.progress)(Progress::Warning(format!(
                "a process of {} ended without its exit handlers, so its last kernels may be missing. \
                 `freeze-kernels check` will tell",
                run.label
            )));
        }
        Ok(())
    }
}

//! Recording: running the workloads as one card until they show no new kernel.

use crate::backend::Toolchains;
use crate::lane::{self, Lane, Recording, Role};
use crate::profile::coverage::Fate;
use crate::profile::settle;
use crate::replays::{self, Evidence, Schedule};
use crate::run::{Effort, Run, Runner, Setup, UNEXPLORED, Workload};
use crate::stand_in::Machine;
use crate::{Error, Execution, FreezeOptions, Progress};
use frozen_kernels_bundle::profile::Profile;
use frozen_kernels_host::session::{Replay, Request};
use std::collections::BTreeSet;
use std::sync::Mutex;
use tempfile::TempDir;

/// Replays take seeds from here on, far from those that people give to `check`.
const REPLAY_SEEDS: u64 = 1 << 40;

pub struct Recorder<'a> {
    pub runner: &'a Runner,
    workloads: &'a [Workload],
    toolchains: &'a Toolchains<'a>,
    options: &'a FreezeOptions,
    profile: &'a Profile,
    progress: &'a (dyn Fn(Progress) + Sync),
    /// What the stand-in has computed, in all lanes.
    execution: Mutex<Execution>,
    failed_witnesses: Mutex<BTreeSet<String>>,
}

/// A lane's recording while it is made.
struct Take<'a> {
    lane: &'a Lane,
    recording: Recording,
    /// By workload.
    memories: Vec<Memory>,
    evidence: Evidence,
}

impl Take<'_> {
    fn has_settled(&self) -> bool {
        self.recording.values().any(|it| it.races.has_settled_any())
    }
}

/// What a workload's first run leaves to its replays.
struct Memory {
    /// What it took to succeed.
    effort: Effort,
    /// What it read back. With that, a replay takes the same path and executes nothing.
    tape: Option<TempDir>,
    /// Whether a replay has failed for computing little.
    needs_full_effort: bool,
}

impl<'a> Recorder<'a> {
    pub fn new(
        runner: &'a Runner,
        workloads: &'a [Workload],
        toolchains: &'a Toolchains<'a>,
        options: &'a FreezeOptions,
        profile: &'a Profile,
        progress: &'a (dyn Fn(Progress) + Sync),
    ) -> Self {
        let (execution, failed_witnesses) = Default::default();
        Self {
            runner,
            workloads,
            toolchains,
            options,
            profile,
            progress,
            execution,
            failed_witnesses,
        }
    }

    /// What the stand-in has computed.
    pub fn into_execution(self) -> Execution {
        self.execution.into_inner().unwrap()
    }

    /// Records a lane. The program need not work as a witness, which is no real card.
    pub fn record(&self, lane: &Lane, is_first: bool) -> Result<(), Error> {
        match self.take(lane, is_first) {
            Ok(recording) => drop(lane.recording.set(recording)),
            Err(error) if lane.role == Role::Witness && may_lie_with_the_card(&error) => {
                let cards = lane.machine.iter().flat_map(|machine| &machine.cards);
                self.failed_witnesses.lock().unwrap().extend(cards.map(|card| card.name.clone()));
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// What the user should know once all lanes are recorded.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = self.execution.lock().unwrap().warnings();
        warnings.extend(self.failed_witnesses.lock().unwrap().first().map(|card| {
            format!(
                "the run as {card} failed, so only the cards that `freeze-kernels targets` lists are served"
            )
        }));
        warnings
    }

    fn take(&self, lane: &Lane, is_first: bool) -> Result<Recording, Error> {
        let memory = |_| {
            let effort = Effort::from(self.runner.execute);
            let computes = lane.machine.is_some() && effort != Effort::None;
            let tape = computes.then(|| self.runner.new_dir()).transpose()?;
            Ok(Memory { effort, tape, needs_full_effort: false })
        };
        let memories = self.workloads.iter().map(memory).collect::<Result<_, Error>>()?;
        let mut take =
            Take { lane, recording: Recording::new(), memories, evidence: Evidence::default() };
        self.round(&mut take, None, is_first)?;
        let has_profile = lane.role == Role::Tuned && !self.profile.is_empty();
        if has_profile {
            self.settle(&mut take)?;
        }
        if lane.machine.is_some() {
            self.replay(&mut take, || false)?;
            if take.evidence.times_itself && take.evidence.is_large {
                (self.progress)(Progress::Warning(UNEXPLORED.into()));
            }
        } else if self.options.prune {
            self.find_needed(&mut take)?;
        }
        if has_profile {
            self.keep_what_was_missed(&mut take)?;
        }
        Ok(take.recording)
    }

    /// Runs again with the profile's winners in place, until they lead to no further race that it
    /// settles. That ends, since each of its winners settles one race of a table.
    fn settle(&self, take: &mut Take) -> Result<(), Error> {
        let Lane { spool, machine, .. } = take.lane;
        loop {
            let mut has_settled = false;
            for (build, recorded) in &mut take.recording {
                has_settled |= recorded.races.settle(self.profile, spool, build);
            }
            if !has_settled {
                return Ok(());
            }
            for (build, recorded) in &mut take.recording {
                recorded.races.restart(spool, build, machine.is_some())?;
                if self.options.prune {
                    recorded.start_pruning();
                }
            }
            self.round(take, None, false)?;
        }
    }

    /// Production also misses kernels that prepare a race, and those of winners that a later run
    /// has displaced. No workload could bring those back, so they are sought under other winners,
    /// and pruning spares them.
    fn keep_what_was_missed(&self, take: &mut Take) -> Result<(), Error> {
        let Lane { spool, machine, .. } = take.lane;
        let fates = |build| settle::misses(self.profile, spool, build);
        let builds = Vec::from_iter(take.recording.keys().cloned());
        let has_all = || builds.iter().flat_map(fates).all(|fate| fate != Fate::Missing);
        let needed = Vec::from_iter(take.recording.values_mut().map(|it| it.needed.take()));

        if machine.is_some() && take.has_settled() && !has_all() {
            builds.iter().for_each(|build| spool.forget_tunings(build));
            self.round(take, None, false)?;
            self.replay(take, has_all)?;
        }
        for (build, mut needed) in builds.iter().zip(needed) {
            let found = fates(build).into_iter().filter_map(Fate::key);
            if let Some(needed) = &mut needed {
                needed.extend(found);
            }
            take.recording.entry(build.clone()).or_default().needed = needed;
        }
        Ok(())
    }

    /// Known kernels come from the spool, which makes these runs short.
    fn replay(&self, take: &mut Take, is_done: impl Fn() -> bool) -> Result<(), Error> {
        let mut schedule = Schedule::default();
        for _ in 0..replays::MAX {
            if is_done() {
                return Ok(());
            }
            let races = take.recording.keys().map(|build| take.lane.spool.widest_race(build));
            take.evidence.widest_race = races.max().unwrap_or(0);
            take.evidence.has_settled = take.has_settled();
            let Some(replay) = schedule.next(&take.evidence) else { return Ok(()) };
            match self.round(take, Some(replay), false) {
                Ok(found) => schedule.note(replay, found),
                // Without races it was only a precaution, and some programs cannot run twice.
                Err(ref error)
                    if let Some(run) = error.failed_run()
                        && !take.evidence.has_races() =>
                {
                    (self.progress)(Progress::Warning(format!(
                        "{run} failed when it was run again. If it tunes its kernels by itself, the \
                         bundle may lack some. `freeze-kernels check` will tell"
                    )));
                    return Ok(());
                }
                Err(error) => return Err(error),
            }
        }
        (self.progress)(Progress::Warning(format!(
            "the program still launched new kernels after {} replays, so the bundle may lack some. \
             Make its workload the same in every run",
            replays::MAX
        )));
        Ok(())
    }

    /// Runs again with the measured winners in place, and an empty driver cache.
    fn find_needed(&self, take: &mut Take) -> Result<(), Error> {
        for (build, recorded) in take.recording.iter_mut() {
            take.lane.spool.forget_driver_files(build);
            recorded.start_pruning();
        }
        self.round(take, None, false).map(drop)
    }

    /// Runs every workload once, and says whether anything was compiled.
    fn round(
        &self,
        take: &mut Take,
        replay: Option<Replay>,
        is_first: bool,
    ) -> Result<bool, Error> {
        let (lane, mut found) = (take.lane, false);
        let seed = match replay {
            Some(Replay::Drawn(draw)) => REPLAY_SEEDS + u64::from(draw),
            _ => 0,
        };
        for (workload, memory) in self.workloads.iter().zip(&mut take.memories) {
            let mut setup = Setup {
                workload,
                backend: lane.backend,
                machine: lane.machine.clone().map(|machine| Machine { seed, ..machine }),
                offers_newer_calls: self.options.driver.is_none(),
                ties: replay.is_none() || take.evidence.is_large,
                effort: memory.effort.clone(),
                tape: None,
                request: Request::Record {
                    spool: lane.spool.dir().to_owned(),
                    replay,
                    is_simulated: lane.machine.is_some(),
                },
                variables: self.toolchains.of_backend(lane.backend).variables(),
                is_first,
            };
            (self.progress)(match replay {
                None => Progress::Recording(setup.to_string()),
                Some(_) => Progress::Replaying(setup.to_string()),
            });
            let run = match replay {
                None => self.run_first(&mut setup, memory)?,
                Some(_) => self.run_again(&mut setup, memory, &take.evidence)?,
            };
            self.judge(lane, &run)?;
            // What a brief replay skipped says nothing of the user's budget.
            if Some(&setup.effort) != memory.effort.brief().as_ref() {
                self.execution.lock().unwrap().absorb(&run.execution());
            }
            found |= run.report().jit > 0;
            take.evidence.times_itself |= run.times_itself();
            take.evidence.is_large |= run.is_large();
            lane::add(&mut take.recording, &run, replay.is_none());
        }
        Ok(found)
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
        if run.outcomes().any(|outcome| !outcome.rejected.is_empty()) {
            let symptom = format!("{} launched kernels that did not compile.", run.label);
            toolchain.blame(symptom).map_or(Ok(()), Err)?;
        }
        let devices = run.outcomes().flat_map(|outcome| &outcome.devices);
        let devices: Vec<_> =
            devices.filter(|device| lane.backend.owns(&device.platform())).collect();
        if let Some(machine) = &lane.machine
            && let Some(other) = devices.iter().find(|device| !machine.has(device))
        {
            return Err(Error::Bypassed { run: run.label.clone(), found: other.to_string() });
        }
        let report = run.report();
        if devices.is_empty() || report.jit + report.disk == 0 {
            return Err(Error::NothingRecorded {
                run: run.label.clone(),
                advice: lane.backend.without_kernels(),
            });
        }
        run.killings().map(Progress::Warning).for_each(self.progress);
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

fn may_lie_with_the_card(error: &Error) -> bool {
    use Error::{NoLibdevice, NothingLaunched, NothingRecorded, TimedOut};
    error.failed_run().is_some()
        || matches!(
            error,
            TimedOut { .. } | NoLibdevice(_) | NothingLaunched(_) | NothingRecorded { .. }
        )
}

//! Recording: running the workloads on one driver until they show no new kernel.

mod batch;
mod limits;
mod schedule;
mod search;
#[cfg(test)]
mod tests;
mod winners;

pub use {limits::MANY_KERNELS, search::points_to_check};

use super::findings::Findings;
use super::options::FreezeOptions;
use super::prune;
use super::recording::Recording;
use crate::Error;
use crate::backend::{self, Effort, Role, Toolchain, WGSL_ADVICE};
use crate::context::{Context, Progress, in_parallel};
use crate::execution::Execution;
use crate::launch::{Launcher, Purpose, RunResult, RunSpec, UNEXPLORED, retry};
use crate::profile::coverage::Fate;
use crate::project::Workload;
use crate::project::vary::Point;
use batch::Start;
use frozen_kernels_bundle::profile::Profile;
use schedule::{Rules, Schedule};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use tempfile::TempDir;

pub struct Recorder<'a> {
    pub context: &'a Context<'a>,
    pub launcher: &'a dyn Launcher,
    pub options: &'a FreezeOptions,
    pub workloads: &'a [Workload],
    pub profile: &'a Profile,
    pub toolchain: &'a dyn Toolchain,
    pub recording: &'a Recording<'a>,
    /// Whether the next run is the freeze's first, whose output is shown.
    pub is_first: AtomicBool,
}

/// What the replays of a point go by.
#[derive(Clone)]
struct Replaying {
    /// What the first run read back.
    tape: Option<Arc<TempDir>>,
    /// The efforts to try in turn.
    efforts: Vec<Effort>,
}

impl Recorder<'_> {
    pub fn record(&self) -> Result<Findings, Error> {
        let (recording, no_profile) = (self.recording, &Profile::default());
        let rules = Rules {
            profile: if recording.role == Role::Tuned { self.profile } else { no_profile },
            is_real: recording.driver.is_real(),
            prunes: prune::applies(self.options, recording.role),
            appends: recording.earlier.is_some(),
            start_from: &self.options.start_from,
        };
        let mut findings = Findings::default();
        for (manifest, shipped) in
            recording.earlier.iter().flat_map(|it| it.winners(&*recording.driver))
        {
            findings.races.take_over(rules.profile, &manifest, &shipped);
        }
        self.run_workloads(rules, &mut findings, &|| false)?;
        if rules.prunes && rules.is_real {
            let start_from = &prune::prepare_second_pass(recording, &mut findings);
            self.run_workloads(Rules { start_from, ..rules }, &mut findings, &|| false)?;
        }

        // Production also misses kernels that prepare a race, and those of winners that a later run has
        // displaced. No workload could bring those back, so they are sought under other winners.
        let has_all = || !recording.fates_of_misses(rules.profile).contains(&Fate::Missing);
        if !rules.is_real && !findings.races.settled.is_empty() && !has_all() {
            let mut discarded = Findings { shared: findings.shared.clone(), ..Findings::default() };
            let rules = Rules { profile: no_profile, appends: false, ..rules };
            self.run_workloads(rules, &mut discarded, &has_all)?;
        }
        if rules.prunes {
            prune::choose_what_is_kept(&mut findings, &recording.fates_of_misses(rules.profile));
        }
        Ok(findings)
    }

    /// Records the workloads in order, since one may read what another writes.
    fn run_workloads(
        &self,
        rules: Rules,
        findings: &mut Findings,
        is_done: &dyn Fn() -> bool,
    ) -> Result<(), Error> {
        for workload in self.workloads.iter().take_while(|_| !is_done()) {
            let (space, driver) = (&workload.space()?, &*self.recording.driver);
            (self.context.progress)(Progress::Recording(workload.label_on(driver)));
            let mut schedule = Schedule::new(workload, space, rules, findings);
            let ended = self.run_schedule(&mut schedule, is_done);
            self.report_runs_left(0);
            ended?;
            if schedule.signs.times_itself && schedule.signs.has_many_kernels {
                self.context.warn(UNEXPLORED);
            }
            let coverage = schedule.coverage(driver.card_name().unwrap_or(driver.backend().name()));
            findings.coverage.extend((!workload.vary.is_empty()).then_some(coverage));
        }
        Ok(())
    }

    fn run_schedule(
        &self,
        schedule: &mut Schedule,
        is_done: &dyn Fn() -> bool,
    ) -> Result<(), Error> {
        let mut replaying = BTreeMap::new();
        while let Some(batch) = schedule.next_batch() {
            let planned =
                batch.iter().filter(|start| start.seed() == 0).map(|start| start.runs.len());
            self.report_runs_left(planned.sum::<usize>() as u64 + schedule.runs_left());
            let may_fail = batch[0].is_replay() && schedule.signs.may_give_up_replays();
            let launch = |start: &Start| match self.launch(start, schedule, &replaying) {
                Err(error) if may_fail && error.is_the_programs() => Ok(None),
                result => result.map(Some),
            };
            let results = in_parallel(self.context.slots.count, &batch, launch)?;
            let has_failed = results.iter().any(Option::is_none);
            for (start, result) in batch.into_iter().zip(results) {
                let Some((result, for_replays)) = result else { continue };
                if let [only] = &start.runs[..] {
                    replaying.insert(only.point.clone(), for_replays);
                }
                schedule.findings.execution.absorb(&result.trace.execution);
                schedule.findings.unstored.extend(result.unstored(self.recording.driver.backend()));
                schedule.note(start, &result);
            }
            replaying.retain(|point, _| schedule.is_fruitful(point));
            if has_failed {
                self.context.warn(format!(
                    "{} failed when it was run again. If it tunes its kernels by itself, the bundle \
                     may lack some. `freeze-kernels check` will tell",
                    schedule.workload.label_on(&*self.recording.driver)
                ));
            }
            if has_failed || is_done() {
                break;
            }
        }
        schedule.shortfall().into_iter().for_each(|warning| self.context.warn(warning));
        Ok(())
    }

    fn report_runs_left(&self, runs: u64) {
        let spool = self.recording.spool.dir().to_owned();
        (self.context.progress)(Progress::Expecting { spool, runs });
    }

    /// Makes one start. Gives its result, and what later replays of its point can go by.
    ///
    /// A first run keeps a tape of what the program read back, and with that a replay takes the same
    /// path and executes nothing. A replay that the tape does not fit executes. Without a race it does
    /// so briefly, or executing would use up the time limit of the program's own tuner.
    fn launch(
        &self,
        start: &Start,
        schedule: &Schedule,
        known: &BTreeMap<Point, Replaying>,
    ) -> Result<(RunResult, Replaying), Error> {
        let (Recording { driver, spool, earlier, .. }, effort) =
            (self.recording, self.options.execute);
        let is_single_run = start.runs.len() == 1;
        let Replaying { tape, mut efforts } = if start.is_replay() {
            (self.context.progress)(Progress::Replaying(schedule.workload.label_on(&**driver)));
            match known.get(&start.runs[0].point) {
                Some(known) if is_single_run => known.clone(),
                _ => Replaying { tape: None, efforts: effort.after_a_brief_try() },
            }
        } else {
            let takes_a_tape =
                is_single_run && driver.stand_in_version().is_some() && effort != Effort::None;
            let tape = takes_a_tape.then(|| self.context.new_dir().map(Arc::new)).transpose()?;
            Replaying { tape, efforts: vec![effort] }
        };
        efforts.retain(|effort| !(effort.is_brief() && schedule.signs.has_open_race));

        let (tunings, earlier) = (schedule.tunings_for(start), earlier.map(|it| &*it.path));
        let purpose = Purpose::Record { spool: spool.dir(), tunings, earlier };
        let mut spec = RunSpec::new(schedule.workload, &**driver, purpose);
        spec.values = start.runs.iter().map(|run| schedule.space.values(&run.point)).collect();
        spec.simulation.seed = start.seed();
        spec.simulation.draws_variants = start.is_replay() && !schedule.signs.has_many_kernels;
        spec.simulation.tape = tape.as_ref().map(|tape| tape.path());
        (spec.simulation.effort, spec.fallbacks) = (efforts.remove(0), efforts);
        spec.variables = self.toolchain.variables();
        spec.is_first = self.is_first.swap(false, Ordering::Relaxed);
        let mut result = retry::run(self.launcher, self.context, &mut spec)?;
        self.judge(&result)?;

        let (took, has_tape) =
            (spec.simulation.effort, spec.simulation.tape.is_some() && !result.trace.untaped);
        if took.is_brief() {
            // What such a run skipped says nothing of the user's budget.
            result.trace.execution = Execution::default();
        }
        let efforts = match start.is_replay() {
            true => [vec![took], spec.fallbacks].concat(),
            false => has_tape
                .then_some(Effort::Taped)
                .into_iter()
                .chain(took.after_a_brief_try())
                .collect(),
        };
        Ok((result, Replaying { tape: if has_tape { tape } else { None }, efforts }))
    }

    /// Fails unless the run recorded kernels on the recording's driver, and tells the user of it.
    fn judge(&self, result: &RunResult) -> Result<(), Error> {
        let (driver, label) = (&*self.recording.driver, &result.label);
        result.diagnose().map_err(|error| match error.is_the_programs() {
            true => self.toolchain.blame(error.to_string()).unwrap_or(error),
            false => error,
        })?;
        if result.outcomes().any(|outcome| !outcome.rejected.is_empty() && outcome.report.wgsl == 0)
        {
            let symptom = format!("{label} launched kernels that did not compile.");
            self.toolchain.blame(symptom).map_or(Ok(()), Err)?;
        }
        let mut devices = result.devices();
        devices.retain(|device| driver.backend().owns(&device.platform()));
        if let Some(other) = devices.iter().find(|device| !driver.has(device)) {
            return Err(Error::Unserved(format!(
                "{label} used {other} instead of the stand-in driver. Something clears LD_PRELOAD and \
                 LD_LIBRARY_PATH, such as sudo or a setuid bit; run the executable directly"
            )));
        }
        if !result.unstored(driver.backend()).is_empty() {
            self.context.warn(format!(
                "the program's kernels are WGSL, which CubeCL compiles at every start. The bundle gets \
                 only the driver's cache and tuning results. {WGSL_ADVICE}"
            ));
        } else if devices.is_empty() || result.outcomes().all(|outcome| outcome.kernels.is_empty())
        {
            let advice = backend::without_kernels(driver.backend(), &result.devices());
            return Err(Error::nothing_to_freeze(label, advice));
        }
        result.warnings.iter().for_each(|warning| self.context.warn(warning));
        if result.is_cut_short {
            self.context.warn(format!(
                "a process of {label} ended without its exit handlers, so its last kernels may be \
                 missing. `freeze-kernels check` will tell"
            ));
        }
        for processes in result.stages() {
            let outcomes = processes.iter().flat_map(|process| &process.outcome);
            let kernels = outcomes.flat_map(|outcome| outcome.kernels.keys().copied()).collect();
            (self.context.progress)(Progress::Ran {
                spool: self.recording.spool.dir().into(),
                kernels,
            });
        }
        Ok(())
    }
}

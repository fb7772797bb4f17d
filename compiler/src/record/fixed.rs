//! Recording the workloads that have no range. They run in rounds, and share their tuning results.

use super::findings::Findings;
use super::replays::{self, Evidence, Schedule};
use super::studio::{Memory, Shot, Studio};
use super::take::Take;
use crate::Error;
use crate::lane::Lane;
use crate::profile::coverage::Fate;
use crate::profile::settle;
use crate::run::{UNEXPLORED, Workload};
use frozen_kernels_host::session::Replay;

pub struct Fixed<'a> {
    studio: &'a Studio<'a>,
    workloads: Vec<(&'a Workload, Memory)>,
    evidence: Evidence,
    /// Whether any run has launched a new kernel.
    has_found: bool,
}

impl<'a> Fixed<'a> {
    pub fn new(studio: &'a Studio<'a>, lane: &Lane, all: &'a [Workload]) -> Result<Self, Error> {
        let fixed = all.iter().filter(|workload| workload.vary.is_empty());
        let workloads = fixed.map(|workload| Ok((workload, studio.blank_memory(lane)?)));
        let workloads = workloads.collect::<Result<_, Error>>()?;
        Ok(Self { studio, workloads, evidence: Evidence::default(), has_found: false })
    }

    pub fn record(&mut self, take: &mut Take) -> Result<(), Error> {
        if self.workloads.is_empty() {
            return Ok(());
        }
        self.round(take, None)?;
        if take.lane.is_settled_by(self.studio.profile) {
            self.settle(take)?;
        }
        // The freeze that is appended to has replayed whatever launches only its kernels.
        let is_covered = take.lane.appends && !self.has_found && !self.evidence.times_itself;
        if !take.lane.venue.is_real() && !is_covered {
            self.replay(take, || false)?;
            if self.evidence.times_itself && self.evidence.is_large {
                self.studio.warn(UNEXPLORED);
            }
        }
        Ok(())
    }

    /// Runs again with the profile's winners in place, until they lead to no further race that it
    /// settles. That ends, since each of its winners settles one race of a table.
    fn settle(&mut self, take: &mut Take) -> Result<(), Error> {
        let Lane { spool, venue, .. } = take.lane;
        loop {
            let mut has_settled = false;
            for (build, recorded) in &mut take.recording {
                has_settled |= recorded.races.settle(self.studio.profile, spool, build);
            }
            if !has_settled {
                return Ok(());
            }
            for (build, recorded) in &mut take.recording {
                recorded.races.restart(spool, build, !venue.is_real())?;
                if self.studio.options.prune {
                    recorded.start_pruning();
                }
            }
            self.round(take, None)?;
        }
    }

    /// Production also misses kernels that prepare a race, and those of winners that a later run
    /// has displaced. No workload could bring those back, so they are sought under other winners,
    /// and pruning spares them.
    pub fn keep_what_was_missed(&mut self, take: &mut Take) -> Result<(), Error> {
        let Lane { spool, venue, .. } = take.lane;
        let profile = self.studio.profile;
        let fates = |build| settle::misses(profile, spool, build);
        let builds = Vec::from_iter(take.recording.keys().cloned());
        let has_all = || builds.iter().flat_map(fates).all(|fate| fate != Fate::Missing);
        let needed = Vec::from_iter(take.recording.values_mut().map(|it| it.needed.take()));

        if !venue.is_real() && !self.workloads.is_empty() && take.has_settled() && !has_all() {
            builds.iter().for_each(|build| spool.forget_tunings(build));
            self.round(take, None)?;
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
    fn replay(&mut self, take: &mut Take, is_done: impl Fn() -> bool) -> Result<(), Error> {
        let mut schedule = Schedule::default();
        for _ in 0..replays::MAX {
            if is_done() {
                return Ok(());
            }
            let races = take.recording.keys().map(|build| take.lane.spool.widest_race(build));
            self.evidence.widest_race = races.max().unwrap_or(0);
            self.evidence.has_settled = take.has_settled();
            let Some(replay) = schedule.next(&self.evidence) else { return Ok(()) };
            let rounds = u64::from(schedule.left(&self.evidence));
            self.studio.expect(take.lane, rounds * self.workloads.len() as u64);
            match self.round(take, Some(replay)) {
                Ok(found) => schedule.note(replay, found),
                // Without races it was only a precaution, and some programs cannot run twice.
                Err(ref error)
                    if let Some(run) = error.failed_run()
                        && !self.evidence.has_races() =>
                {
                    self.studio.warn(format!(
                        "{run} failed when it was run again. If it tunes its kernels by itself, the \
                         bundle may lack some. `freeze-kernels check` will tell"
                    ));
                    return Ok(());
                }
                Err(error) => return Err(error),
            }
        }
        self.studio.warn(format!(
            "the program still launched new kernels after {} replays, so the bundle may lack some. \
             Make its workload the same in every run",
            replays::MAX
        ));
        Ok(())
    }

    /// Runs every workload once, and says whether any launched a new kernel.
    pub fn round(&mut self, take: &mut Take, replay: Option<Replay>) -> Result<bool, Error> {
        let (lane, mut found) = (take.lane, false);
        for (workload, memory) in &mut self.workloads {
            let (spool, evidence, is_first) = (&lane.spool, &self.evidence, take.is_first);
            let shot = Shot {
                lane,
                spool,
                workload,
                values: &[],
                replay,
                evidence,
                is_announced: true,
                is_first,
            };
            let run = self.studio.run(&shot, memory)?;
            let findings = Findings::of(&run);
            self.studio.count(lane, &findings);
            self.evidence.note(&findings);
            if replay.is_none() {
                take.add_compile_time(&findings);
            }
            found |= take.add(&findings);
        }
        take.is_first &= self.workloads.is_empty();
        self.has_found |= found;
        Ok(found)
    }
}

//! Recording: running the workloads as one card until they show no new kernel.

mod coverage;
mod diary;
mod findings;
mod fixed;
mod replays;
mod studio;
mod survey;
mod take;
mod tally;
mod throughputs;
mod visits;

pub use coverage::RangeCoverage;
pub use studio::Studio;

use crate::lane::{Lane, Recording, Role};
use crate::run::Workload;
use crate::vary::Search;
use crate::{Error, Execution};
use fixed::Fixed;
use std::collections::BTreeMap;
use std::sync::Mutex;
use survey::Survey;
use take::Take;

pub struct Recorder<'a> {
    pub studio: Studio<'a>,
    pub workloads: &'a [Workload],
    /// By the position of the lane.
    coverage: Mutex<BTreeMap<usize, Vec<RangeCoverage>>>,
}

impl<'a> Recorder<'a> {
    pub fn new(studio: Studio<'a>, workloads: &'a [Workload]) -> Self {
        Self { studio, workloads, coverage: Mutex::default() }
    }

    /// What the stand-in has computed, and how much of each range was run.
    pub fn finish(self) -> (Execution, Vec<RangeCoverage>) {
        let coverage = self.coverage.into_inner().unwrap().into_values().flatten().collect();
        (self.studio.execution.into_inner().unwrap(), coverage)
    }

    /// Counts a lane's first runs among those that are left.
    pub fn expect(&self, lane: &Lane) -> Result<(), Error> {
        let runs = |workload: &Workload| Ok(Search::new(&workload.space()?, &[]).left());
        self.studio.expect(lane, self.workloads.iter().map(runs).sum::<Result<_, Error>>()?);
        Ok(())
    }

    /// Records a lane. The program need not work as a witness, which is no real card.
    pub fn record(&self, lane: &Lane, position: usize) -> Result<(), Error> {
        let taken = self.take(Take::new(lane, position == 0));
        self.studio.expect(lane, 0);
        match taken {
            Ok((recording, coverage)) => {
                drop(lane.recording.set(recording));
                if lane.role != Role::Witness {
                    self.coverage.lock().unwrap().insert(position, coverage);
                }
            }
            Err(error) if lane.role == Role::Witness && may_lie_with_the_card(&error) => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// What the user should know once all lanes are recorded.
    pub fn warnings(&self) -> Vec<String> {
        self.studio.execution.lock().unwrap().warnings()
    }

    fn take(&self, mut take: Take) -> Result<(Recording, Vec<RangeCoverage>), Error> {
        let (lane, has_profile) = (take.lane, take.lane.is_settled_by(self.studio.profile));
        if has_profile {
            self.take_over_winners(&mut take)?;
        }
        let mut fixed = Fixed::new(&self.studio, lane, self.workloads)?;
        fixed.record(&mut take)?;
        let mut coverage = self.survey(&mut take)?;
        if lane.venue.is_real() && self.studio.options.prune {
            coverage = self.find_needed(&mut take, &mut fixed)?;
        }
        if has_profile {
            fixed.keep_what_was_missed(&mut take)?;
        }
        Ok((take.recording, coverage))
    }

    /// The freeze that is appended to has seen that its winners can run, so their races need not.
    fn take_over_winners(&self, take: &mut Take) -> Result<(), Error> {
        for (manifest, tuning) in &take.lane.earlier_winners {
            let recorded = take.recording.entry(manifest.build.clone()).or_default();
            if recorded.races.take_over(self.studio.profile, manifest, tuning) {
                take.lane.spool.put_tuning(manifest, tuning)?;
            }
        }
        Ok(())
    }

    fn survey(&self, take: &mut Take) -> Result<Vec<RangeCoverage>, Error> {
        let varied = self.workloads.iter().filter(|workload| !workload.vary.is_empty());
        varied.map(|it| Survey::new(&self.studio, take, it, &it.space()?).record()).collect()
    }

    /// Runs again with the measured winners in place, and an empty driver cache.
    fn find_needed(&self, take: &mut Take, fixed: &mut Fixed) -> Result<Vec<RangeCoverage>, Error> {
        for (build, recorded) in take.recording.iter_mut() {
            take.lane.spool.forget_driver_files(build);
            recorded.start_pruning();
        }
        // A search goes by what is new to it.
        take.seen.clear();
        fixed.round(take, None)?;
        self.survey(take)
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

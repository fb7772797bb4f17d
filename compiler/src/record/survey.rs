//! Recording a workload that has ranges: its values, and then other winners for those that matter.

use super::coverage::RangeCoverage;
use super::findings::{Findings, field};
use super::replays::{Evidence, Schedule};
use super::studio::{Memory, Studio};
use super::take::Take;
use super::throughputs::Throughputs;
use super::visits::{Visit, Visited, Wave};
use crate::Error;
use crate::run::{UNEXPLORED, Workload};
use crate::vary::{Dice, Point, Search, Space};
use frozen_kernels_bundle::{Key, Manifest, Tuning};
use frozen_kernels_host::session::Replay;
use std::collections::{BTreeMap, BTreeSet};

/// Draws must stay quiet for longer than those of one value, up to this many times.
const PATIENCE: usize = 4;
const DRAWS_A_WAVE: u32 = 32;
/// A program whose kernels never repeat would otherwise be replayed for ever.
const MAX_DRAWS: u32 = 4096;

pub struct Survey<'a, 'l> {
    studio: &'a Studio<'a>,
    take: &'a mut Take<'l>,
    workload: &'a Workload,
    space: &'a Space<'a>,
    search: Search<'a>,
    evidence: Evidence,
    races: BTreeSet<Key>,
    throughputs: Throughputs,
    /// The points that brought something. The others have launched only what these have, so their
    /// winners need nothing else either. Draws put that to the test.
    leads: BTreeMap<Point, Lead>,
    has_opened: bool,
    replays: u64,
    draws: u32,
    /// The draws since the last one that found something.
    quiet_draws: u32,
}

/// What the replays of one point go by.
#[derive(Default)]
struct Lead {
    tunings: Vec<(Manifest, Tuning)>,
    memory: Option<Memory>,
    /// The place in each of its races that wins next.
    turn: u32,
}

fn widest_race(tunings: &[(Manifest, Tuning)]) -> u32 {
    tunings.iter().map(|(_, tuning)| field(tuning).len() as u32).max().unwrap_or(0)
}

impl Lead {
    fn turns_left(&self) -> u32 {
        Some(widest_race(&self.tunings))
            .filter(|&widest| widest > 1)
            .map_or(0, |widest| widest.saturating_sub(self.turn))
    }
}

impl<'a, 'l> Survey<'a, 'l> {
    pub fn new(
        studio: &'a Studio<'a>,
        take: &'a mut Take<'l>,
        workload: &'a Workload,
        space: &'a Space<'a>,
    ) -> Self {
        let search = Search::new(space, &studio.options.start_from);
        let (evidence, races, throughputs, leads) = Default::default();
        let (has_opened, replays, draws, quiet_draws) = Default::default();
        Self {
            studio,
            take,
            workload,
            space,
            search,
            evidence,
            races,
            throughputs,
            leads,
            has_opened,
            replays,
            draws,
            quiet_draws,
        }
    }

    pub fn record(mut self) -> Result<RangeCoverage, Error> {
        while let points @ [_, ..] = &*self.search.next_wave() {
            self.explore(points)?;
        }
        if self.search.was_cut_off() {
            self.studio.warn(format!(
                "{} still launched new kernels after {} values, so the bundle lacks some. Narrow \
                 the ranges, or have the program pad its shapes to a few sizes",
                self.workload,
                self.search.tried.len()
            ));
        }
        self.evidence.has_settled = self.take.has_settled();
        if !self.take.lane.venue.is_real() && !self.leads.is_empty() {
            self.replay()?;
        }
        Ok(self.coverage())
    }

    /// Runs new points, and again those whose races the profile settles, until it settles no more.
    fn explore(&mut self, points: &[Point]) -> Result<(), Error> {
        let (mut waiting, mut finished) = (points.to_vec(), BTreeMap::new());
        let mut with_new_races = BTreeSet::new();
        while !waiting.is_empty() {
            let visited =
                self.run(&Vec::from_iter(waiting.iter().map(|point| (point.clone(), None))))?;
            visited.iter().for_each(|(findings, _)| self.take.add_compile_time(findings));
            let settled = self.settle(&visited);
            self.keep_throughputs(&visited);
            for (point, visited) in std::mem::take(&mut waiting).into_iter().zip(visited) {
                let races =
                    visited.0.tunings.iter().filter(|(_, tuning)| !field(tuning).is_empty());
                let races = BTreeSet::from_iter(races.map(|(_, tuning)| tuning.key()));
                // The races of the freeze that is appended to are not known.
                if !self.races.is_superset(&races) && !self.take.lane.appends {
                    with_new_races.insert(point.clone());
                }
                self.races.extend(&races);
                if races.is_disjoint(&settled) {
                    finished.insert(point, visited);
                } else {
                    waiting.push(point);
                }
            }
        }
        for point in points {
            let (findings, memory) = finished.remove(point).expect("none waits");
            self.count_open_races(&findings);
            let has_kernels = self.note(point, findings, memory, None);
            self.search.note(point.clone(), has_kernels || with_new_races.contains(point));
        }
        Ok(())
    }

    /// Gives the races that the profile has settled just now.
    fn settle(&mut self, visited: &[Visited]) -> BTreeSet<Key> {
        let (profile, mut settled) = (self.studio.profile, BTreeSet::new());
        if self.take.lane.is_settled_by(profile) {
            for (manifest, tuning) in visited.iter().flat_map(|(findings, _)| &findings.tunings) {
                let recorded = self.take.recording.entry(manifest.build.clone()).or_default();
                if recorded.races.settle_one(profile, manifest, tuning) {
                    settled.insert(tuning.key());
                }
            }
        }
        settled
    }

    /// The starts on a real device share all their results already.
    fn keep_throughputs(&mut self, visited: &[Visited]) {
        let (Studio { options, profile, .. }, lane) = (self.studio, self.take.lane);
        let pruned_by = (options.prune && lane.is_settled_by(profile)).then_some(*profile);
        for (findings, _) in visited.iter().filter(|_| !lane.venue.is_real()) {
            self.throughputs.note(findings, self.take, pruned_by);
        }
    }

    fn count_open_races(&mut self, findings: &Findings) {
        let Take { lane, recording, seen, .. } = &mut *self.take;
        if !lane.is_settled_by(self.studio.profile) {
            return;
        }
        for build in findings.processes.iter().map(|process| &process.build) {
            let recorded = recording.entry(build.clone()).or_default();
            let its_own = findings.tunings.iter().filter(|(manifest, _)| manifest.build == *build);
            recorded.races.meet(&lane.spool, build, its_own);
            if self.studio.options.prune {
                recorded.needed.get_or_insert_with(|| seen.get(build).cloned().unwrap_or_default());
            }
        }
    }

    /// Takes a run's findings in, and says whether it launched a new kernel.
    fn note(
        &mut self,
        point: &Point,
        findings: Findings,
        memory: Option<Memory>,
        replay: Option<Replay>,
    ) -> bool {
        self.evidence.note(&findings);
        self.evidence.widest_race = self.evidence.widest_race.max(widest_race(&findings.tunings));
        let found = self.take.add(&findings);
        if found || self.leads.contains_key(point) {
            let lead = self.leads.entry(point.clone()).or_default();
            lead.tunings.extend(findings.tunings);
            if replay.is_none() {
                lead.memory = memory;
            }
        }
        found
    }

    fn replay(&mut self) -> Result<(), Error> {
        loop {
            self.give_each_candidate_its_turn()?;
            if self.draws_left() == 0 {
                break;
            }
            self.draw_winners()?;
        }
        if self.draws == MAX_DRAWS {
            self.studio.warn(format!(
                "{} still launched new kernels after {MAX_DRAWS} draws of winners, so the bundle may \
                 lack some. Freeze with a profile, which leaves one winner for each race",
                self.workload
            ));
        }
        if self.evidence.times_itself && self.evidence.is_large {
            self.studio.warn(UNEXPLORED);
        }
        Ok(())
    }

    fn give_each_candidate_its_turn(&mut self) -> Result<(), Error> {
        loop {
            let due = self.leads.iter().filter(|(_, lead)| lead.turns_left() > 0);
            let due = Vec::from_iter(
                due.map(|(point, lead)| (point.clone(), Some(Replay::Nth(lead.turn)))),
            );
            if due.is_empty() {
                return Ok(());
            }
            for ((point, replay), (findings, _)) in due.iter().zip(self.run(&due)?) {
                self.leads.entry(point.clone()).and_modify(|lead| lead.turn += 1);
                self.note(point, findings, None, *replay);
            }
        }
    }

    /// Every other draw is of any point that was tried. One that is no lead runs all its races, as a
    /// start in production does, and becomes a lead if it finds something.
    fn draw_winners(&mut self) -> Result<(), Error> {
        let leads = Vec::from_iter(self.leads.keys().cloned());
        let draw = |seed: u32| {
            let points = if seed.is_multiple_of(2) { &leads } else { &self.search.tried };
            (Dice::new(&seed.to_string()).pick(points).clone(), Some(Replay::Drawn(seed)))
        };
        let due = Vec::from_iter(
            (self.draws..).take(self.draws_left().min(DRAWS_A_WAVE) as usize).map(draw),
        );
        for ((point, replay), (findings, _)) in due.iter().zip(self.run(&due)?) {
            let found = self.note(point, findings, None, *replay);
            self.quiet_draws = if found { 0 } else { self.quiet_draws + 1 };
            self.draws += 1;
        }
        Ok(())
    }

    fn draws_left(&self) -> u32 {
        let Evidence { times_itself, has_settled, .. } = self.evidence;
        // Without any tuner, a value's second run is its first again.
        if !(self.evidence.has_races() || times_itself || has_settled) {
            return 0;
        }
        let patience = self.search.tried.len().min(PATIENCE) as u32;
        let needed = Schedule::default().quiet_needed(&self.evidence) * patience;
        needed.saturating_sub(self.quiet_draws).min(MAX_DRAWS - self.draws)
    }

    fn run(&mut self, due: &[(Point, Option<Replay>)]) -> Result<Vec<Visited>, Error> {
        let Self { studio, workload, .. } = *self;
        let lane = self.take.lane;
        let turns: u32 = self.leads.values().map(Lead::turns_left).sum();
        let replays = if lane.venue.is_real() { 0 } else { turns + self.draws_left() };
        let first_runs = due.iter().filter(|(_, replay)| replay.is_none()).count() as u64;
        studio.expect(lane, first_runs + self.search.left() + u64::from(replays));
        self.replays += due.len() as u64 - first_runs;

        let settled =
            self.take.recording.values().flat_map(|it| it.races.settled()).cloned().collect();
        let (opens, is_shown) = (!self.has_opened, self.take.is_first);
        (self.has_opened, self.take.is_first) = (true, false);
        let visit = |(point, replay): &(Point, _)| {
            let lead = self.leads.get(point);
            Visit {
                values: self.space.values(point),
                replay: *replay,
                tunings: lead.map_or(&[], |lead| &lead.tunings),
                memory: lead.and_then(|lead| lead.memory.clone()),
            }
        };
        let Self { evidence, throughputs, .. } = &*self;
        let wave = Wave { studio, lane, workload, evidence, settled, throughputs, opens, is_shown };
        wave.run(&Vec::from_iter(due.iter().map(visit)))
    }

    fn coverage(&self) -> RangeCoverage {
        let fruitful = BTreeSet::from_iter(self.search.fruitful.iter().chain(self.leads.keys()));
        RangeCoverage {
            workload: self.workload.to_string(),
            device: self.take.lane.device_name().into(),
            ranges: self.workload.vary.iter().map(ToString::to_string).collect(),
            values: self.space.len(),
            tried: self.search.tried.len() as u64,
            quiet: self.search.quiet,
            fruitful: fruitful.into_iter().map(|point| self.space.values(point)).collect(),
            replays: self.replays,
            quiet_replays: self.quiet_draws.into(),
        }
    }
}

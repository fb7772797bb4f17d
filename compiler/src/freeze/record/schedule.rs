//! Which runs a workload needs: a state machine that does no I/O. [`limits`](super::limits) has its phases.
//!
//! CubeCL files a race under a rough shape, while its candidates are compiled for the exact one. So in
//! production it matters which point comes first, and on the stand-in each run meets its races anew.
//!
//! A batch depends only on the results of earlier ones, which are noted in the batch's order. So
//! neither the number of jobs nor the order in which runs end can change a bundle.

use super::batch::{Phase, Run, Start, Winners};
use super::limits::{MANY_KERNELS, Signs};
use super::search::Search;
use super::winners::OpenRaces;
use crate::freeze::findings::{Findings, RangeCoverage};
use crate::freeze::prune;
use crate::launch::{RunResult, Tunings};
use crate::project::Workload;
use crate::project::vary::{Dice, Point, Space, Values};
use frozen_kernels_bundle::profile::Profile;
use frozen_kernels_bundle::{BuildId, Key, Tuning, Verdict};
use frozen_kernels_host::session::{Origin, Outcome, Process};
use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;
use std::sync::Arc;

/// Draws come in batches, so that later ones know the races that earlier ones have found.
const DRAWS_A_BATCH: u32 = 32;

#[derive(Clone, Copy)]
pub struct Rules<'a> {
    /// The profile that settles races. It is empty if none does.
    pub profile: &'a Profile,
    pub is_real: bool,
    pub prunes: bool,
    /// Whether the kernels of the bundle that is appended to count as known.
    pub appends: bool,
    /// The values to try first.
    pub start_from: &'a [Values],
}

pub struct Schedule<'a> {
    pub workload: &'a Workload,
    pub space: &'a Space<'a>,
    rules: Rules<'a>,
    pub findings: &'a mut Findings,
    pub signs: Signs,
    search: Search<'a>,
    /// The runs to make before any other is planned.
    due: Vec<Run>,
    kernels: BTreeSet<(BuildId, Key)>,
    /// One result of each open race that was run.
    races: Tunings,
    /// The open races of the points that brought new kernels. The other points have launched only
    /// what these have, so their winners need nothing else either. Draws put that to the test.
    fruitful: BTreeMap<Point, OpenRaces>,
    replays: u32,
    /// How many turns the first runs called for, once that is known.
    first_turns: Option<u32>,
    has_reached_the_limit: bool,
    draws: u32,
    /// How many draws were run after the last one that brought a new kernel.
    quiet_draws: u32,
}

impl<'a> Schedule<'a> {
    pub fn new(
        workload: &'a Workload,
        space: &'a Space,
        rules: Rules<'a>,
        findings: &'a mut Findings,
    ) -> Self {
        Self {
            workload,
            space,
            rules,
            findings,
            signs: Signs::default(),
            search: Search::new(space, rules.start_from),
            due: Vec::new(),
            kernels: BTreeSet::new(),
            races: Tunings::new(),
            fruitful: BTreeMap::new(),
            replays: 0,
            first_turns: None,
            has_reached_the_limit: false,
            draws: 0,
            quiet_draws: 0,
        }
    }

    /// Starts that may run side by side, or `None` at the end. Each must be noted before the next call.
    pub fn next_batch(&mut self) -> Option<Vec<Start>> {
        let runs = if self.due.is_empty() { self.plan() } else { take(&mut self.due) };
        let will_tune = self.signs.has_open_race && !self.rules.is_real;
        let mut starts = Start::of(runs, self.workload, self.space, will_tune);
        // Runs side by side would spoil a real device's timings.
        if self.rules.is_real && !starts.is_empty() {
            self.due.extend(starts.drain(1..).flat_map(|start| start.runs));
        }
        (!starts.is_empty()).then_some(starts)
    }

    fn plan(&mut self) -> Vec<Run> {
        let first_run = |point| Run { point, phase: Phase::First, winners: Winners::new() };
        let first_runs = Vec::from_iter(self.search.next_wave().into_iter().map(first_run));
        if !first_runs.is_empty() || self.rules.is_real {
            return first_runs;
        }
        let mut replays = Vec::new();
        for (point, races) in &mut self.fruitful {
            let turn = |winners| Run { point: point.clone(), phase: Phase::Turn, winners };
            replays.extend(races.next_turns().into_iter().map(turn));
        }
        let first_turns = *self.first_turns.get_or_insert(replays.len() as u32);
        if replays.is_empty() {
            replays = self.next_draws();
        }
        let left = self.signs.max_replays(self.points(), first_turns) - self.replays;
        self.has_reached_the_limit |= replays.len() > left as usize;
        replays.truncate(left as usize);
        replays
    }

    /// Every other draw is of any point. One that was not fruitful runs all its races.
    fn next_draws(&self) -> Vec<Run> {
        let points = [&Vec::from_iter(self.fruitful.keys().cloned()), &self.search.tried];
        let draw = |n: u32| {
            let point = Dice::new(&n.to_string()).pick(points[n as usize % 2]).clone();
            let winners = self.fruitful.get(&point).map(|races| races.draw(n)).unwrap_or_default();
            Run { point, phase: Phase::Draw(n), winners }
        };
        (self.draws..self.draws + self.draws_left().min(DRAWS_A_BATCH)).map(draw).collect()
    }

    fn points(&self) -> usize {
        self.search.tried.len()
    }

    fn draws_left(&self) -> u32 {
        if self.rules.is_real || self.fruitful.is_empty() {
            return 0;
        }
        self.signs.quiet_draws_needed(self.points()).saturating_sub(self.quiet_draws)
    }

    /// The fewest runs that are still to be handed out or noted, but for the first runs and turns of
    /// the current batch.
    pub fn runs_left(&self) -> u64 {
        self.due.len() as u64 + self.search.left() + u64::from(self.draws_left())
    }

    /// The results that `start` gets in place of measuring them.
    pub fn tunings_for(&self, start: &Start) -> Tunings {
        let mut tunings = self.findings.shared.clone();
        for (id, &winner) in &start.winners {
            let (manifest, race) = self.races[id].clone();
            let verdict = Verdict::Race { winner, viable: Vec::new() };
            tunings.insert(id.clone(), (manifest, Tuning { verdict, ..race }));
        }
        tunings.extend(self.findings.races.settled.clone());
        tunings
    }

    pub fn is_fruitful(&self, point: &Point) -> bool {
        self.fruitful.contains_key(point)
    }

    /// Takes in the result of a start. The runs that a server did not get to are due again.
    pub fn note(&mut self, start: Start, result: &RunResult) {
        self.findings.add_facts(result, start.is_replay());
        self.signs.times_itself |= result.trace.timed;
        let mut runs = start.runs.into_iter();
        for (processes, run) in result.earlier.iter().zip(&mut runs) {
            self.note_run(run, processes, &Tunings::new());
        }
        // A start ends with the first run that measures anything.
        let last = runs.next().expect("a start makes a run");
        if self.note_tunings(&result.measured) {
            self.due.push(last);
        } else {
            self.note_run(last, &result.processes, &result.measured);
        }
        self.due.extend(runs);
    }

    /// Settles what the profile can of the races in `measured`. Says whether there was any: the run
    /// is then superseded by one with those winners in place, as a start in production has them.
    fn note_tunings(&mut self, measured: &Tunings) -> bool {
        let (Findings { races, shared, .. }, rules) = (&mut *self.findings, self.rules);
        measured.values().for_each(|(manifest, it)| races.settle(rules.profile, manifest, it));
        let is_superseded = measured.keys().any(|id| races.settled.contains_key(id));
        self.signs.has_settled_race = !races.settled.is_empty();

        for (id, result @ (manifest, tuning)) in measured {
            if rules.is_real || !is_superseded {
                races.leave_open(manifest, tuning);
            }
            // A probe keeps a start waiting, and launches the same kernels whichever shape asks for it.
            let is_throughput = matches!(tuning.verdict, Verdict::Value(_));
            let is_measured_again =
                is_superseded && rules.prunes && prune::needs_probe(tuning, races, rules.profile);
            if rules.is_real || (is_throughput && !is_measured_again) {
                shared.insert(id.clone(), result.clone());
            }
        }
        is_superseded
    }

    fn note_run(&mut self, mut run: Run, processes: &[Process], measured: &Tunings) {
        let has_new_kernels = self.note_kernels(processes);
        let (mut races, mut has_new_races) = (Vec::new(), false);
        for (id, result) in measured {
            let Verdict::Race { winner, viable } = &result.1.verdict else { continue };
            has_new_races |= self.races.insert(id.clone(), result.clone()).is_none();
            self.signs.has_open_race |= viable.len() > 1;
            run.winners.insert(id.clone(), *winner);
            races.push((id, viable));
        }
        if has_new_kernels || self.is_fruitful(&run.point) {
            let (open, winners) =
                (self.fruitful.entry(run.point.clone()).or_default(), Arc::new(run.winners));
            races
                .into_iter()
                .for_each(|(id, viable)| open.note_measured(id, viable, &winners, has_new_kernels));
            for (build, outcome) in outcomes(processes) {
                outcome
                    .reused
                    .iter()
                    .for_each(|&key| open.note_reused(&(build.clone(), key), &winners));
            }
        }
        self.replays += u32::from(run.phase != Phase::First);
        match run.phase {
            Phase::First => {
                // The races of the freeze that is appended to are not known.
                self.search
                    .note(run.point, has_new_kernels || (has_new_races && !self.rules.appends));
            }
            Phase::Turn => {}
            Phase::Draw(_) => {
                self.draws += 1;
                self.quiet_draws = if has_new_kernels { 0 } else { self.quiet_draws + 1 };
            }
        }
    }

    /// Says whether `processes` launched a kernel that is new to the workload.
    fn note_kernels(&mut self, processes: &[Process]) -> bool {
        let (known_before, mut launched) = (self.kernels.len(), 0);
        for (build, outcome) in outcomes(processes) {
            let recorded = self.findings.builds.entry(build.clone()).or_default();
            recorded.loaded.extend(outcome.kernels.keys());
            recorded.rejected.extend(&outcome.rejected);
            launched += outcome.kernels.len();
            for (&key, &origin) in &outcome.kernels {
                if !(self.rules.appends && origin == Origin::Bundle) {
                    self.kernels.insert((build.clone(), key));
                }
            }
        }
        self.signs.has_many_kernels |= launched >= MANY_KERNELS;
        self.kernels.len() > known_before
    }

    /// What to tell the user of a schedule that has ended, if a limit cut it off.
    pub fn shortfall(&self) -> Option<String> {
        let Self { workload, replays, .. } = self;
        if self.search.was_cut_off() {
            return Some(format!(
                "{workload} still launched new kernels after {} values, so the bundle lacks some. \
                 Narrow the ranges, or have the program pad its shapes to a few sizes",
                self.points()
            ));
        }
        self.has_reached_the_limit.then(|| {
            format!(
                "{workload} still launched new kernels after {replays} replays, so the bundle may lack \
                 some. Make it the same in every run, or freeze with a profile, which leaves one winner \
                 for each race"
            )
        })
    }

    pub fn coverage(&self, device: &str) -> RangeCoverage {
        let fruitful = BTreeSet::from_iter(self.search.fruitful.iter().chain(self.fruitful.keys()));
        RangeCoverage {
            workload: self.workload.to_string(),
            device: device.into(),
            ranges: self.workload.vary.iter().map(ToString::to_string).collect(),
            values: self.space.len(),
            tried: self.points() as u64,
            quiet: self.search.quiet,
            fruitful: fruitful.into_iter().map(|point| self.space.values(point)).collect(),
            replays: self.replays.into(),
            quiet_replays: self.quiet_draws.into(),
        }
    }
}

fn outcomes(processes: &[Process]) -> impl Iterator<Item = (&BuildId, &Outcome)> {
    processes.iter().filter_map(|process| process.build.as_ref().zip(process.outcome.as_ref()))
}

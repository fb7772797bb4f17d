//! Running a wave of a range's values, in parallel and on as few starts as is sound.
//!
//! CubeCL files a race under a rough shape, while its candidates are compiled for the exact one. So
//! in production it matters which value comes first, and here each value meets its races anew. On
//! the stand-in a start therefore shares the lane's kernels, and has tuning results of its own.

use super::diary::{Diary, Page};
use super::findings::{Findings, field};
use super::replays::Evidence;
use super::studio::{Memory, Shot, Studio};
use super::throughputs::Throughputs;
use crate::Error;
use crate::lane::Lane;
use crate::run::Workload;
use crate::slots;
use crate::vary::Values;
use frozen_kernels_bundle::{Key, Manifest, Tuning};
use frozen_kernels_host::session::Replay;
use std::collections::{BTreeMap, BTreeSet};

/// The most values for one start of a server. More would leave cores idle.
const VALUES_A_START: usize = 32;

/// One set of values that is to be run.
pub struct Visit<'a> {
    pub values: Values,
    pub replay: Option<Replay>,
    /// The results that `replay` overrules.
    pub tunings: &'a [(Manifest, Tuning)],
    /// That of its first run, if it has a tape.
    pub memory: Option<Memory>,
}

/// What came of a visit, and what its replays can go by.
pub type Visited = (Findings, Option<Memory>);

pub struct Wave<'a> {
    pub studio: &'a Studio<'a>,
    pub lane: &'a Lane,
    pub workload: &'a Workload,
    pub evidence: &'a Evidence,
    /// The profile's winners, which every start gets.
    pub settled: Vec<(Manifest, Tuning)>,
    /// Every start gets these too. They are made up, and have no bearing on what it finds.
    pub throughputs: &'a Throughputs,
    /// Whether it is the first of its workload. It then has one visit.
    pub opens: bool,
    pub is_shown: bool,
}

/// Visits that one start can make.
#[derive(Default)]
struct Tour {
    /// Their positions in the wave.
    stops: Vec<usize>,
    /// The candidates of each race that they are given.
    fields: BTreeMap<Key, Vec<u32>>,
}

impl Wave<'_> {
    /// The results are in the order of `visits`.
    pub fn run(&self, visits: &[Visit]) -> Result<Vec<Visited>, Error> {
        // Runs side by side would spoil a real device's timings.
        let threads = if self.lane.venue.is_real() { 1 } else { self.studio.slots.count };
        let tours = self.tours(visits);
        let make = |tour: &Tour| self.make(&Vec::from_iter(tour.stops.iter().map(|&n| &visits[n])));
        let results = slots::map(threads, &tours, make)?.into_iter().flatten();
        let stops = tours.iter().flat_map(|tour| &tour.stops);
        Ok(BTreeMap::from_iter(stops.zip(results)).into_values().collect())
    }

    fn tours(&self, visits: &[Visit]) -> Vec<Tour> {
        let mut tours = Vec::<Tour>::new();
        for (position, visit) in visits.iter().enumerate() {
            let fields =
                Vec::from_iter(visit.tunings.iter().map(|(_, it)| (it.key(), field(it).to_vec())));
            let can_take = |tour: &Tour| {
                let agrees =
                    |(key, ours): &(Key, _)| tour.fields.get(key).is_none_or(|its| its == ours);
                tour.stops.len() < VALUES_A_START
                    && self.can_follow(&visits[tour.stops[0]], visit)
                    && fields.iter().all(agrees)
            };
            let shared =
                self.workload.is_server().then(|| tours.iter().position(can_take)).flatten();
            let n = shared.unwrap_or_else(|| {
                tours.push(Tour::default());
                tours.len() - 1
            });
            tours[n].stops.push(position);
            tours[n].fields.extend(fields);
        }
        tours
    }

    /// Whether a server that was started for `first` is worth keeping for `next`.
    fn can_follow(&self, first: &Visit, next: &Visit) -> bool {
        let mut values = first.values.iter().zip(next.values.iter());
        let is_same_server = values.all(|(a, b)| a == b || !self.workload.tells_the_program(a.0));
        let will_tune =
            first.replay.is_none() && self.evidence.has_races() && !self.lane.venue.is_real();
        is_same_server && first.replay == next.replay && !will_tune
    }

    /// Starts the program until it has made all of `visits`.
    fn make(&self, visits: &[&Visit]) -> Result<Vec<Visited>, Error> {
        let mut done = Vec::new();
        while let rest @ [_, ..] = &visits[done.len()..] {
            let (page, memory) = self.recall_or_start(rest)?;
            page.findings.iter().for_each(|findings| self.studio.count(self.lane, findings));
            done.extend(page.findings.into_iter().map(|findings| (findings, memory.clone())));
        }
        Ok(done)
    }

    /// A real device's results are all measured again. So is the first run's, which shows whether
    /// the program still does what it did before the freeze was interrupted.
    fn recall_or_start(&self, visits: &[&Visit]) -> Result<(Page, Option<Memory>), Error> {
        if self.lane.venue.is_real() {
            return self.start(visits);
        }
        let (diary, key) = (Diary::of(self.lane), self.key_of(visits));
        let recalled = match diary.read(key) {
            Some(page) if !self.opens => {
                page.warnings.iter().for_each(|warning| self.studio.warn(warning));
                return Ok((page, None));
            }
            recalled => recalled,
        };
        let (page, memory) = self.start(visits)?;
        let is_alike = |other: &Page| other.findings[0].kernels().eq(page.findings[0].kernels());
        if recalled.is_some_and(|recalled| !is_alike(&recalled)) {
            diary.discard();
        }
        diary.write(key, &page);
        Ok((page, memory))
    }

    /// All that decides what a start finds.
    fn key_of(&self, visits: &[&Visit]) -> Key {
        let Workload { name, args, env, client, .. } = self.workload;
        let visits = Vec::from_iter(visits.iter().map(|it| (&it.values, it.replay, it.tunings)));
        Key::of(&(name, args, env, client, visits, &self.settled))
    }

    fn start(&self, visits: &[&Visit]) -> Result<(Page, Option<Memory>), Error> {
        let Self { studio, lane, workload, evidence, .. } = *self;
        // Only a first run makes the shelves that a view links to, and nothing runs beside it.
        let is_apart = !(lane.venue.is_real() || self.opens && lane.spool.all().is_empty());
        let dir = is_apart.then(|| studio.runner.new_dir()).transpose()?;
        let view = dir.as_ref().map(|dir| lane.spool.view(dir.path())).transpose()?;
        let spool = view.as_ref().unwrap_or(&lane.spool);
        let for_all = self.settled.iter().chain(self.throughputs.all());
        for (manifest, tuning) in visits.iter().flat_map(|it| it.tunings).chain(for_all) {
            spool.put_tuning(manifest, tuning)?;
        }
        let given = BTreeSet::from_iter(spool.all_tunings().iter().map(|(_, it)| it.key()));

        let mut memory = match visits {
            [Visit { replay: None, .. }] => studio.blank_memory(lane)?,
            [Visit { memory: Some(memory), .. }] => memory.clone(),
            _ => studio.no_memory(),
        };
        let values = &Vec::from_iter(visits.iter().map(|visit| visit.values.clone()));
        let (replay, is_first) = (visits[0].replay, self.is_shown);
        let shot = Shot {
            lane,
            spool,
            workload,
            values,
            replay,
            evidence,
            is_announced: self.opens,
            is_first,
        };
        let run = studio.run(&shot, &mut memory)?;
        if let Some(view) = &view {
            lane.spool.take_in(view)?;
        }

        // A start ends with the first value that measures anything.
        let mut tunings = spool.all_tunings();
        tunings.retain(|(_, tuning)| !given.contains(&tuning.key()));
        tunings.sort_by_cached_key(|(_, tuning)| tuning.key());
        let last = Findings { tunings, ..Findings::of(&run) };
        let earlier = run.earlier.iter().map(|processes| Findings::midway(&run, processes));
        let page = Page {
            findings: earlier.chain([last]).collect(),
            warnings: run.execution().warnings(),
        };
        Ok((page, (visits.len() == 1).then_some(memory)))
    }
}

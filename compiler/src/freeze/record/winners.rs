//! Choosing the winners of one point's replays.

use super::batch::Winners;
use crate::launch::TuningId;
use frozen_kernels_bundle::Key;
use std::collections::BTreeMap;
use std::sync::Arc;

/// The open races that the runs of one point have met.
#[derive(Default)]
pub struct OpenRaces(BTreeMap<TuningId, OpenRace>);

struct OpenRace {
    /// The candidates that ran, of which there is at least one.
    candidates: Vec<u32>,
    /// The candidates that are still to have their turn.
    waiting: Vec<u32>,
    /// The winners of the last run that came to this race, unless turns have been planned with them.
    /// Some races come up only if a certain candidate wins an earlier one.
    reached_by: Option<Arc<Winners>>,
}

impl OpenRaces {
    /// Notes a race that a run with `winners` has measured. Its candidates get turns if that run
    /// `was_fruitful`.
    pub fn note_measured(
        &mut self,
        id: &TuningId,
        candidates: &[u32],
        winners: &Arc<Winners>,
        was_fruitful: bool,
    ) {
        if !candidates.is_empty() && !self.0.contains_key(id) {
            let waiting =
                if was_fruitful && candidates.len() > 1 { candidates.to_vec() } else { Vec::new() };
            let race = OpenRace {
                candidates: candidates.to_vec(),
                waiting,
                reached_by: Some(winners.clone()),
            };
            self.0.insert(id.clone(), race);
        }
    }

    /// Notes that a run came to a race, and took its winner from `winners`.
    ///
    /// CubeCL reads all results of a tuner at once. So a race also passes for reached if another of
    /// its tuner was, and the candidates that lose their turn that way are left to the draws.
    pub fn note_reused(&mut self, id: &TuningId, winners: &Arc<Winners>) {
        if let Some(race) = self.0.get_mut(id) {
            race.waiting.retain(|candidate| Some(candidate) != winners.get(id));
            race.reached_by = Some(winners.clone());
        }
    }

    /// The winners for the next turns. Races that one run came to share theirs: in the n-th, the
    /// n-th waiting candidate wins each, and the other races keep that run's winners.
    pub fn next_turns(&mut self) -> Vec<Winners> {
        let mut groups = BTreeMap::<Arc<Winners>, Vec<(&TuningId, &[u32])>>::new();
        for (id, race) in self.0.iter_mut().filter(|(_, race)| !race.waiting.is_empty()) {
            if let Some(winners) = race.reached_by.take() {
                groups.entry(winners).or_default().push((id, &race.waiting));
            }
        }
        let mut turns = Vec::new();
        for (earlier, races) in groups {
            for n in 0..races.iter().map(|(_, waiting)| waiting.len()).max().unwrap_or(0) {
                let mut winners = Winners::clone(&earlier);
                winners.extend(
                    races.iter().map(|&(id, waiting)| (id.clone(), waiting[n % waiting.len()])),
                );
                turns.push(winners);
            }
        }
        turns
    }

    /// The winners of the n-th draw. It has one race in four run again: what a benchmark compiles
    /// depends on the inputs that earlier winners hand it.
    pub fn draw(&self, n: u32) -> Winners {
        let winner = |(id, OpenRace { candidates, .. }): (&TuningId, &OpenRace)| {
            let draw = u128::from(Key::of(&(n, id.1)));
            let place = (draw / 4 % candidates.len() as u128) as usize;
            (!draw.is_multiple_of(4)).then(|| (id.clone(), candidates[place]))
        };
        self.0.iter().filter_map(winner).collect()
    }
}

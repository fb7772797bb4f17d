//! What a profile knows of one card.

use super::json::Json;
use crate::backend::Model;
use crate::{Manifest, Parameter, Tuning, Verdict};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

/// A model under one version of CubeCL, whose keys and kernels are its own.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ProfileKey {
    #[serde(flatten)]
    pub model: Model,
    pub cubecl: String,
}

impl ProfileKey {
    pub fn all_of(manifest: &Manifest) -> Vec<Self> {
        let card = |model| Self { model, cubecl: manifest.cubecl.clone() };
        Model::all_of(&manifest.platform).into_iter().map(card).collect()
    }
}

/// A race, named without the device or the build.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Race {
    pub tuner: String,
    /// The operation and its shapes.
    pub key: Json,
    /// CubeCL's checksum of the candidates' names, in their order.
    pub candidates: String,
}

impl Race {
    /// `None` unless `tuning` is the result of one.
    pub fn of(tuning: &Tuning) -> Option<Self> {
        /// CubeCL's `PersistentCacheKey`.
        #[derive(Deserialize)]
        struct Subject {
            key: Json,
            checksum: String,
        }
        let Subject { key, checksum } = ciborium::from_reader(&*tuning.subject).ok()?;
        let (_, tuner) = tuning.table.rsplit_once('/')?;
        Some(Self { tuner: tuner.into(), key, candidates: checksum })
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Winner {
    /// Its place among the candidates, which is what CubeCL goes by.
    pub index: u32,
    /// Bundles and disk caches do not keep it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
}

impl fmt::Display for Winner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.name {
            Some(name) => f.write_str(name),
            None => write!(f, "candidate {}", self.index),
        }
    }
}

/// One of CubeCL's measurements of a device's throughput.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Probe {
    pub table: String,
    pub key: Json,
}

/// A kernel that the program needed and no bundle held.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Missed {
    pub function: String,
    /// The function's name with its element types.
    pub kernel: String,
    /// Its compile-time values. Empty where they are not known.
    pub values: BTreeMap<String, String>,
}

impl Missed {
    pub fn new(function: String, kernel: String, values: &[Parameter]) -> Self {
        let values = values.iter().cloned().map(|Parameter(path, value)| (path, value)).collect();
        Self { function, kernel, values }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Facts {
    pub drivers: BTreeSet<String>,
    pub winners: BTreeMap<Race, Winner>,
    pub throughputs: BTreeMap<Probe, Json>,
    pub misses: BTreeSet<Missed>,
}

impl Facts {
    /// Adds a result, with its winner's name if that is known. One that JSON cannot hold is left out.
    pub fn add_tuning(&mut self, tuning: &Tuning, name: Option<String>) {
        match &tuning.verdict {
            Verdict::Race { winner, .. } => {
                if let Some(race) = Race::of(tuning) {
                    self.add_winner(race, Winner { index: *winner, name });
                }
            }
            Verdict::Value(value) => {
                let probe = |key| Probe { table: tuning.table.clone(), key };
                let probe = Json::from_cbor(&tuning.subject).map(probe);
                self.throughputs.extend(probe.zip(Json::from_cbor(value)));
            }
        }
    }

    /// The later winner stands. But one without a name was only passed on, and yields to one with.
    pub(super) fn add_winner(&mut self, race: Race, winner: Winner) {
        let is_named = self.winners.get(&race).is_some_and(|earlier| earlier.name.is_some());
        if winner.name.is_some() || !is_named {
            self.winners.insert(race, winner);
        }
    }

    pub(super) fn merge(&mut self, later: Self) {
        let Self { drivers, winners, throughputs, misses } = later;
        self.drivers.extend(drivers);
        winners.into_iter().for_each(|(race, winner)| self.add_winner(race, winner));
        self.throughputs.extend(throughputs);
        self.misses.extend(misses);
    }

    /// The throughputs, as a bundle holds them.
    pub fn throughput_tunings(&self) -> impl Iterator<Item = Tuning> {
        self.throughputs.iter().map(|(probe, value)| Tuning {
            table: probe.table.clone(),
            subject: probe.key.to_cbor(),
            verdict: Verdict::Value(value.to_cbor()),
        })
    }
}

//! What the recordings of a target show of how its kernels depend on the card.

use crate::lane::{Lane, Recorded};
use frozen_kernels_bundle::{BuildId, CardProperty, Key, Reads};
use std::collections::BTreeSet;

fn builds(lane: &Lane) -> impl Iterator<Item = (&BuildId, &Recorded)> {
    lane.recording.get().into_iter().flatten()
}

/// What the lanes' kernels read of their card. Those that read its memory or address do not count,
/// since no recording on the stand-in makes them of use to a real card.
pub fn reads_to_record_for(lanes: &[&Lane]) -> Reads {
    let mut properties = Vec::new();
    for lane in lanes {
        for (build, recorded) in builds(lane) {
            let Some(stock) = lane.spool.of(build).pop() else { continue };
            let kernels = recorded.loaded.iter().filter_map(|&key| stock.shelf.record(key));
            for reads in kernels.map(|kernel| kernel.reads) {
                if !reads.contains(CardProperty::Memory)
                    && !reads.contains(CardProperty::PciAddress)
                {
                    properties.extend(reads.iter());
                }
            }
        }
    }
    properties.into_iter().collect()
}

fn launches(lane: &Lane) -> BTreeSet<(&BuildId, Key)> {
    let mut launches = BTreeSet::new();
    for (build, Recorded { loaded, rejected, .. }) in builds(lane) {
        launches.extend(loaded.iter().chain(rejected).map(|&key| (build, key)));
    }
    launches
}

/// Whether the program ran as every witness, and launched no kernel for the sake of its SM count.
pub fn launch_alike(first: &Lane, witnesses: &[&Lane]) -> bool {
    if witnesses.iter().any(|witness| witness.recording.get().is_none()) {
        return false;
    }
    let all = Vec::from_iter([&first].into_iter().chain(witnesses).map(|lane| launches(lane)));
    if builds(first).any(|(_, recorded)| recorded.wanders) {
        // A tuner's detours add kernels to a lane, while an SM count also replaces some.
        return all.iter().any(|least| all.iter().all(|lane| least.is_subset(lane)));
    }
    all.iter().all(|lane| lane.is_subset(&all[0]))
}

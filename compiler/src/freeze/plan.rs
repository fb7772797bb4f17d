//! Which devices a freeze records as.

use super::{FreezeOptions, Progress};
use crate::record::Lane;
use crate::stand_in::Machine;
use crate::target::catalog::CATALOG;
use crate::{Error, Runner, Target};
use frozen_kernels_host::cache::Cache;

/// The lanes to record, and those that each target needs. Cards that CubeCL cannot tell apart
/// while compiling share a lane.
pub fn plan(
    runner: &Runner,
    targets: &[Target],
    options: &FreezeOptions,
    progress: &(dyn Fn(Progress) + Sync),
) -> Result<(Vec<Lane>, Vec<Vec<usize>>), Error> {
    if options.prune && targets.iter().any(|target| matches!(target, Target::Simulated(_))) {
        let why =
            "--prune needs real winners, so it works only with --target cuda or --target vulkan";
        return Err(Error::Usage(why.into()));
    }
    let (mut lanes, mut lanes_of) = (Vec::<Lane>::new(), Vec::new());
    for target in targets {
        let machines = match target {
            Target::Attached(backend) if backend.attached().is_empty() => {
                return Err(Error::NoDevice(backend.without_device()));
            }
            Target::Attached(_) => vec![(None, false)],
            Target::Simulated(simulated) => {
                let first = &simulated.cards[0];
                if simulated.is_architecture
                    && CATALOG.architecture(first.arch).is_some_and(|a| a.default_sms.is_some())
                {
                    progress(Progress::Warning(format!(
                        "no {} card is built in, so it is recorded with {} SMs. For kernels that depend on \
                         that count, use the file that `freeze-kernels targets --attached` prints",
                        first.arch, first.sms
                    )));
                }
                let driver = first.driver(options.driver)?;
                let mut cards = simulated.cards.clone();
                cards.sort_by_key(|card| card.sms);
                cards.dedup_by_key(|card| card.sms);
                let cards = cards
                    .into_iter()
                    .map(|card| (card, false))
                    .chain(simulated.witness().map(|card| (card, true)));
                cards
                    .map(|(card, is_witness)| {
                        (Some(Machine { cards: vec![card], driver, seed: 0 }), is_witness)
                    })
                    .collect()
            }
        };
        let mut indices = Vec::new();
        for (machine, is_witness) in machines {
            let is_same = |lane: &Lane| {
                lane.machine == machine && lane.backend.name() == target.backend().name()
            };
            indices.push(lanes.iter().position(is_same).unwrap_or(lanes.len()));
            if indices.last() == Some(&lanes.len()) {
                let spool = Cache::new(runner.new_dir()?.keep(), u64::MAX);
                lanes.push(Lane { backend: target.backend(), machine, spool, is_witness });
            }
        }
        lanes_of.push(indices);
    }
    Ok((lanes, lanes_of))
}

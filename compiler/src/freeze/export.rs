//! Making bundles of what a disk cache holds.

use super::assemble::Modules;
use super::options::FreezeOptions;
use super::pack::Draft;
use super::packed::Frozen;
use super::save::save;
use super::spool::StoredKernels;
use crate::context::Context;
use crate::{Error, backend, executable};
use frozen_kernels_bundle::Key;
use frozen_kernels_host::cache::{Cache, Partition};
use std::collections::BTreeMap;
use std::path::Path;

/// Turns what `cache` holds for `program` into bundles, one a device. Where an assembler is
/// installed, kernels that lack machine code get it.
pub fn export(
    context: &Context,
    cache: &Cache,
    program: &Path,
    options: &FreezeOptions,
) -> Result<Frozen, Error> {
    let devices = by_device(cache.partitions(&executable::build_id_of(program)?));
    if devices.is_empty() {
        let cause = std::io::Error::other(format!(
            "it holds nothing for this build of {}. Run the program first, with the same FROZEN_KERNELS_CACHE",
            program.display()
        ));
        return Err(Error::io("export", cache.dir())(cause));
    }
    let stored =
        |partition: &Partition| StoredKernels { cache, partition: partition.clone(), kept: None };
    let modules = Modules::new(context, backend::ALL, &options.tools)?;
    modules.assemble_all(&|| devices.iter().flatten().map(stored).collect())?;

    let object = executable::locate(program)?;
    let draft =
        |it: &Vec<_>| Draft::of_cache(&Vec::from_iter(it.iter().map(stored)), &object, &modules);
    save(devices.iter().map(draft).collect(), options, &modules)
}

/// The partitions of each device. Of several libdevice files, the one that was used last counts.
fn by_device(partitions: Vec<Partition>) -> Vec<Vec<Partition>> {
    let mut devices = BTreeMap::<Key, Vec<Partition>>::new();
    for partition in partitions {
        devices.entry(partition.manifest.platform.code_key()).or_default().push(partition);
    }
    for partitions in devices.values_mut() {
        partitions.sort_by_key(Partition::modified);
        let last = partitions.iter().rev().find_map(Partition::library);
        partitions.retain(|partition| partition.library().is_none() || partition.library() == last);
    }
    devices.into_values().collect()
}

//! Making bundles of what a disk cache holds.

use super::frozen::Frozen;
use super::save::save;
use super::work::work;
use crate::backend::{self, Bench, Toolchains};
use crate::compile::Modules;
use crate::pack::Draft;
use crate::slots::Slots;
use crate::spool::Stock;
use crate::{Error, FreezeOptions, Progress, Runner};
use frozen_kernels_bundle::Key;
use frozen_kernels_host::cache::{Cache, Shelf};
use std::collections::BTreeMap;
use std::path::Path;

/// Turns what `cache` holds for `program` into bundles, one a device. Where `ptxas` is installed,
/// kernels that lack machine code get it.
pub fn export(
    runner: &Runner,
    cache: &Cache,
    program: &Path,
    options: &FreezeOptions,
    progress: &(dyn Fn(Progress) + Sync),
) -> Result<Frozen, Error> {
    let devices = by_device(cache.shelves(&crate::build_id_of(program)?));
    if devices.is_empty() {
        let cause = std::io::Error::other(format!(
            "it holds nothing for this build of {}. Run the program first, with the same FROZEN_KERNELS_CACHE",
            program.display()
        ));
        return Err(Error::io("export", cache.dir())(cause));
    }
    let stocks_of = |shelves: &Vec<Shelf>| {
        Vec::from_iter(shelves.iter().map(|shelf| Stock {
            cache,
            shelf: shelf.clone(),
            needed: None,
        }))
    };
    let (scratch, stop) = (runner.scratch(), &*runner.stop);
    let bench = Bench { options, needs_assembler: false, scratch, stop, progress };
    let toolchains = Toolchains::new(backend::ALL, bench)?;
    let modules = Modules::new(&toolchains, progress);
    let stocks = || devices.iter().flat_map(stocks_of).collect();
    work(runner, &Slots::new(options.jobs), &modules, (0, &|_| Ok(())), &stocks)?;

    let object = crate::executable::locate(program)?;
    let draft = |shelves| Draft::of_device(&stocks_of(shelves), &modules);
    let drafts = devices.iter().map(|shelves| (object.clone(), draft(shelves))).collect();
    let bundles = save(runner, drafts, options, &toolchains, progress)?;
    Ok(Frozen::new(bundles, &modules, progress))
}

/// The shelves of each device. Of several libdevice files, the one that was used last counts.
fn by_device(shelves: Vec<Shelf>) -> Vec<Vec<Shelf>> {
    let mut devices = BTreeMap::<Key, Vec<Shelf>>::new();
    for shelf in shelves {
        devices.entry(shelf.manifest.platform.code_key()).or_default().push(shelf);
    }
    for shelves in devices.values_mut() {
        shelves.sort_by_key(Shelf::modified);
        let last = shelves.iter().rev().find_map(Shelf::libdevice);
        shelves.retain(|shelf| shelf.libdevice().is_none() || shelf.libdevice() == last);
    }
    devices.into_values().collect()
}

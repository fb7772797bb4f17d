//! What is particular to a back end. Another one is a folder, a line in [`ALL`], and its targets.

mod card_group;
mod cuda;
mod driver;
mod effort;
mod hip;
mod interface;
mod maths;
mod simulated_cards;
mod stand_in;
mod target;
mod target_file;
mod toolchain;
mod vulkan;

pub use card_group::{CardGroup, RecordAs, Role};
pub use driver::{CACHE_LINK, Driver, RecentCall, Simulation, Trace};
pub use effort::Effort;
pub use interface::{Backend, Language, Listing, Loadable, TargetFile, WGSL_ADVICE};
pub use target::Target;
pub use toolchain::{Finished, MachineCode, ToolOptions, Toolchain};

#[cfg(test)]
pub use toolchain::Plain;

use crate::Error;
use crate::staging::Staging;
use frozen_kernels_bundle::{Device, Platform};
use frozen_kernels_host::maths::Library;
use std::path::{Path, PathBuf};

pub static ALL: [&dyn Backend; 3] = [&cuda::Cuda, &hip::Hip, &vulkan::Vulkan];

/// The back end of a platform.
pub fn of(platform: &Platform) -> &'static dyn Backend {
    *ALL.iter().find(|backend| backend.owns(platform)).expect("every platform has a back end")
}

fn maths_libraries() -> impl Iterator<Item = &'static Library> {
    ALL.into_iter().filter_map(Backend::maths_library)
}

/// Whether a folder with this name, beside bundles, is the copy of a maths library.
pub fn is_maths_folder(name: &str) -> bool {
    maths_libraries().any(|library| library.checksum_in(name).is_some())
}

/// The copies of maths libraries in a folder or program, each with whether it is whole.
pub fn maths_in(path: &Path) -> Vec<(PathBuf, bool)> {
    maths_libraries().flat_map(|library| maths::copies_in(library, path)).collect()
}

/// Stages the library of `platform` beside `to`, from the first bundle of `from` that has it.
pub fn copy_maths(
    platform: &Platform,
    from: &[&Path],
    to: &Path,
    staging: &mut Staging,
) -> Result<(), Error> {
    of(platform).maths_library().map_or(Ok(()), |library| maths::copy(library, from, to, staging))
}

/// The target file of an attached card, by the first back end that has one.
pub fn describe_attached(ordinal: u16) -> Result<TargetFile, Error> {
    ALL.iter().find_map(|backend| backend.describe_attached(ordinal)).unwrap_or_else(|| {
        Err(Error::Tool([cuda::Cuda.without_device(), hip::Hip.without_device()].join(". ")))
    })
}

/// What to tell a user whose program has given `wanted` no kernel, and has met these `devices`.
pub fn without_kernels(wanted: &dyn Backend, devices: &[&Device]) -> &'static str {
    let mut met = devices.iter().map(|device| of(&device.platform()));
    let other = met.find(|backend| backend.name() != wanted.name());
    other.map_or(wanted.without_kernels(), Backend::how_to_choose)
}

/// What to tell a user whose program has found no device of the back end called `absent`.
pub fn after_absence(wanted: &dyn Backend, absent: &str) -> Option<&'static str> {
    let other = ALL.into_iter().find(|it| it.name() == absent && absent != wanted.name());
    other.map(Backend::how_to_choose)
}

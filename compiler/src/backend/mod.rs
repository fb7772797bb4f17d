//! What is particular to a back end. Another one is a new [`Backend`] and a line in [`ALL`].

pub(crate) mod cuda;
mod interface;
mod loader;
pub(crate) mod named_radeon;
mod toolchain;
mod venue;
pub(crate) mod vulkan;

pub use cuda::Cuda;
pub use interface::Backend;
pub(crate) use interface::{Details, Language, Loadable};
pub(crate) use toolchain::{Bench, Finished, Toolchain};
pub(crate) use venue::Venue;
pub use vulkan::Vulkan;

use crate::Error;
use frozen_kernels_bundle::{Device, Platform};
use toolchain::Plain;

const BUILT_IN: [&dyn Details; 2] = [&Cuda, &Vulkan];

/// Every back end.
pub static ALL: [&dyn Backend; 2] = [BUILT_IN[0], BUILT_IN[1]];

/// The back end of a platform.
pub fn of(platform: &Platform) -> Option<&'static dyn Backend> {
    ALL.into_iter().find(|backend| backend.owns(platform))
}

pub(crate) fn details_of(platform: &Platform) -> Option<&'static dyn Details> {
    BUILT_IN.into_iter().find(|backend| backend.owns(platform))
}

/// What to tell a user whose program has given `wanted` no kernel, and has met these `devices`.
pub(crate) fn without_kernels(wanted: &dyn Backend, devices: &[&Device]) -> &'static str {
    let mut met = devices.iter().filter_map(|device| details_of(&device.platform()));
    let other = met.find(|backend| backend.name() != wanted.name());
    other.map_or(wanted.without_kernels(), Details::how_to_choose)
}

/// What to tell a user whose program has found no device of the back end called `absent`.
pub(crate) fn after_absence(wanted: &dyn Backend, absent: &str) -> Option<&'static str> {
    let other = BUILT_IN.into_iter().find(|it| it.name() == absent && absent != wanted.name());
    other.map(Details::how_to_choose)
}

/// Each of these back ends once.
pub(crate) fn details(
    backends: impl IntoIterator<Item = &'static dyn Backend>,
) -> impl Iterator<Item = &'static dyn Details> {
    let names = Vec::from_iter(backends.into_iter().map(Backend::name));
    BUILT_IN.into_iter().filter(move |backend| names.contains(&backend.name()))
}

/// The toolchains of the back ends that a freeze is for.
pub(crate) struct Toolchains<'a>(Vec<(&'static dyn Details, Box<dyn Toolchain + 'a>)>);

impl<'a> Toolchains<'a> {
    pub fn new(
        backends: impl IntoIterator<Item = &'static dyn Backend>,
        bench: Bench<'a>,
    ) -> Result<Self, Error> {
        let toolchains = details(backends).map(|backend| Ok((backend, backend.toolchain(bench)?)));
        toolchains.collect::<Result<_, _>>().map(Self)
    }

    pub fn all(&self) -> impl Iterator<Item = &dyn Toolchain> {
        self.0.iter().map(|(_, toolchain)| &**toolchain as _)
    }

    pub fn of(&self, platform: &Platform) -> &dyn Toolchain {
        self.find(|backend| backend.owns(platform))
    }

    pub fn of_backend(&self, wanted: &dyn Backend) -> &dyn Toolchain {
        self.find(|backend| backend.name() == wanted.name())
    }

    fn find(&self, is_wanted: impl Fn(&dyn Details) -> bool) -> &dyn Toolchain {
        let found = self.0.iter().find(|(backend, _)| is_wanted(*backend));
        found.map_or(&Plain, |(_, toolchain)| &**toolchain)
    }
}

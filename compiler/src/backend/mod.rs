//! What is particular to a back end. Another one is a new [`Backend`] and a line in [`ALL`].

mod cuda;
mod vulkan;

pub use cuda::Cuda;
pub use vulkan::Vulkan;

use frozen_kernels_bundle::{Device, Error, Platform, Writer};
use frozen_kernels_host::cache::Cache;
use frozen_kernels_host::report::Report;

/// Every back end.
pub static ALL: [&dyn Backend; 2] = [&Cuda, &Vulkan];

/// One way of running kernels, as the compile phase sees it.
pub trait Backend: std::fmt::Debug + Sync {
    /// The `--target` that names its attached device.
    fn name(&self) -> &'static str;

    /// Whether `platform` is of this back end.
    fn owns(&self, platform: &Platform) -> bool;

    /// The attached devices.
    fn attached(&self) -> Vec<Device>;

    /// What to tell a user who has none.
    fn without_device(&self) -> &'static str;

    /// What to tell a user whose program launched kernels elsewhere.
    fn without_kernels(&self) -> &'static str;

    /// Whether compiling needs libdevice, and machine code comes from `ptxas`.
    fn uses_toolkit(&self) -> bool;

    /// Variables to remove from a program's environment, because they would hide what it compiles.
    fn hidden_variables(&self) -> Vec<&'static str> {
        Vec::new()
    }

    /// Adds what a recording left in `spool` besides kernels. Returns how many files that was.
    fn pack_driver_part(&self, _writer: &mut Writer, _spool: &Cache) -> Result<u64, Error> {
        Ok(0)
    }

    /// What the driver of a real device had to compile in a run, if anything.
    fn driver_fault(&self, report: &Report) -> Option<String>;
}

/// The back end of a platform.
pub fn of(platform: &Platform) -> Option<&'static dyn Backend> {
    ALL.into_iter().find(|backend| backend.owns(platform))
}

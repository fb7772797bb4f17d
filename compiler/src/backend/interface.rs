//! What every back end answers.

use super::toolchain::{Bench, Plain, Toolchain};
use frozen_kernels_bundle::{Device, Error, Platform, Writer};
use frozen_kernels_host::cache::Cache;
use frozen_kernels_host::report::Report;
use std::ffi::OsString;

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
    #[deprecated = "each back end now does by itself what followed from this"]
    fn uses_toolkit(&self) -> bool {
        false
    }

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

/// The rest of a back end, which only this crate asks.
pub trait Details: Backend {
    /// The tools for a freeze. It fails if one that `bench` calls for is missing.
    fn toolchain<'a>(&self, _bench: Bench<'a>) -> Result<Box<dyn Toolchain + 'a>, crate::Error> {
        Ok(Box::new(Plain))
    }

    /// Variables under which a miss can compile on this machine.
    fn variables_to_compile(&self) -> Vec<(&'static str, OsString)> {
        Vec::new()
    }

    /// The language of its portable code.
    fn language(&self) -> Language;

    /// What to tell a user whose program opens this back end, under a target of another.
    fn how_to_choose(&self) -> &'static str;

    /// Why a driver that is installed shows no device, and what to do.
    fn obstacle(&self) -> Option<&'static str> {
        None
    }

    /// What `inspect` says of a bundle besides what all have.
    fn facts(&self, platform: &Platform, driver_files: u64) -> Vec<(&'static str, String)>;

    /// The cards that a bundle can serve besides those that it names, such as `sm_86 card`.
    fn kind_of_card(&self, _platform: &Platform) -> Option<String> {
        None
    }

    /// What a bundle with so many of the driver's files leaves to the driver, if that is news.
    fn shortfall(&self, _driver_files: u64) -> Option<&'static str> {
        None
    }

    /// How a bundle of `platform` would serve `device`, in words.
    fn service(&self, platform: &Platform, device: &Device, kernels: Loadable) -> String;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Language {
    Ptx,
    SpirV,
}

/// The kernels of a bundle that a device's driver loads.
#[derive(Debug, Clone, Copy, Default)]
pub struct Loadable {
    pub all: usize,
    pub as_machine_code: usize,
}

//! Putting the stand-in driver under a program, and reading what it was handed.

mod calls;
mod journal;

pub(crate) use calls::RecentCall;
pub use journal::Journal;

use super::cards::CardSpec;
use crate::Error;
use crate::backend::loader;
use frozen_kernels_bundle::Device;
use frozen_kernels_bundle::cuda::DriverVersion;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

/// The fastest of the build script's libraries that this CPU can run.
fn library() -> &'static [u8] {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::is_x86_feature_detected as has;
        if has!("avx2")
            && has!("fma")
            && has!("f16c")
            && has!("bmi1")
            && has!("bmi2")
            && has!("popcnt")
        {
            return include_bytes!(concat!(env!("OUT_DIR"), "/vector.so"));
        }
    }
    include_bytes!(concat!(env!("OUT_DIR"), "/plain.so"))
}

/// The variable that names the file for the stand-in's [`Journal`].
pub const JOURNAL: &str = "FREEZE_KERNELS_STAND_IN_JOURNAL";
/// The variable that names a folder in which the stand-in keeps all PTX that it is handed.
pub const KEEP_PTX: &str = "FREEZE_KERNELS_STAND_IN_KEEP_PTX";

pub(crate) const CACHE_LINK: &str = "FREEZE_KERNELS_STAND_IN_CACHE_LINK";
pub(crate) const TIES: &str = "FREEZE_KERNELS_STAND_IN_TIES";
pub(crate) const RECORD_TAPE: &str = "FREEZE_KERNELS_STAND_IN_RECORD_TAPE";

/// What the stand-in answers as.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Machine {
    /// The cards, by ordinal.
    pub cards: Vec<CardSpec>,
    /// The driver's CUDA version.
    pub driver: DriverVersion,
    /// Decides the made-up timings, and so which candidates win when the program tunes.
    pub seed: u64,
}

impl Machine {
    /// Whether a program that met `device` met this machine.
    pub(crate) fn has(&self, device: &Device) -> bool {
        let Device::Cuda(device) = device else { return false };
        let is_it = |spec: &CardSpec| spec.arch == device.arch && spec.card() == device.card;
        device.driver == self.driver && self.cards.iter().any(is_it)
    }
}

/// The stand-in driver, written out.
#[derive(Debug, Clone)]
pub struct StandIn {
    dir: PathBuf,
}

impl StandIn {
    /// Writes the library into `dir`, which should be private. It has the calls of every driver.
    pub fn write(dir: &Path) -> Result<Self, Error> {
        Self::write_as(dir, None)
    }

    /// Writes a library that has only the calls of `driver`, if one is given.
    pub(crate) fn write_as(dir: &Path, driver: Option<DriverVersion>) -> Result<Self, Error> {
        let file = dir.join("libcuda.so");
        let older = driver.map(|driver| calls::without_those_after(driver, library()));
        loader::write_library(&file, older.as_deref().unwrap_or(library()))?;
        fs::hard_link(&file, dir.join("libcuda.so.1")).map_err(Error::io("link", &file))?;
        Ok(Self { dir: dir.to_owned() })
    }

    /// The variables under which a program meets `machine`, even where a real driver is installed.
    pub fn environment(&self, machine: &Machine) -> Vec<(&'static str, OsString)> {
        let line = |c: &CardSpec| {
            let CardSpec { name, arch, sms, memory_mib, shared_memory, l2_cache, .. } = c;
            let (arch, l2_cache) = (arch.number(), l2_cache.unwrap_or(0));
            format!("{arch} {sms} {memory_mib} {shared_memory} {l2_cache} {name}")
        };
        let cards: Vec<_> = machine.cards.iter().map(line).collect();
        let newest_ptx = machine.driver.newest_ptx().map_or(0, |version| version.0);
        vec![
            loader::before("LD_LIBRARY_PATH", &self.dir),
            loader::preload(&self.dir.join("libcuda.so")),
            ("FREEZE_KERNELS_STAND_IN_CARDS", cards.join("\n").into()),
            ("FREEZE_KERNELS_STAND_IN_DRIVER", machine.driver.code().to_string().into()),
            ("FREEZE_KERNELS_STAND_IN_PTX", newest_ptx.to_string().into()),
            ("FREEZE_KERNELS_STAND_IN_SEED", machine.seed.to_string().into()),
        ]
    }
}

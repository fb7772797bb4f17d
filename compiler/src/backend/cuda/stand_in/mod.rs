//! Putting the stand-in driver under a program, and reading what it was handed.

mod calls;
mod journal;

pub(crate) use calls::RecentCall;
pub use journal::Journal;

use super::cards::CardSpec;
use crate::Error;
use frozen_kernels_bundle::Device;
use frozen_kernels_bundle::cuda::DriverVersion;
use std::ffi::OsString;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::ptr::null_mut;
use std::{env, fs};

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
        if library().is_empty() {
            return Err(Error::StandIn(
                "it exists for Linux only. Freeze on a Linux machine".into(),
            ));
        }
        if dir.to_string_lossy().contains([':', ';']) {
            let why = format!(
                "the loader cannot search {}. Set TMPDIR to a path without ':' or ';'",
                dir.display()
            );
            return Err(Error::StandIn(why));
        }
        let file = dir.join("libcuda.so");
        let older = driver.map(|driver| calls::without_those_after(driver, library()));
        fs::write(&file, older.as_deref().unwrap_or(library()))
            .map_err(Error::io("write", &file))?;
        if !is_loadable(&file).map_err(Error::io("read", &file))? {
            return Err(Error::StandIn(format!(
                "no library can be loaded from {}, as on a noexec mount. Set TMPDIR to another folder",
                dir.display()
            )));
        }
        fs::hard_link(&file, dir.join("libcuda.so.1")).map_err(Error::io("link", &file))?;
        Ok(Self { dir: dir.to_owned() })
    }

    /// The variables under which a program meets `machine`, even where a real driver is installed.
    pub fn environment(&self, machine: &Machine) -> Vec<(&'static str, OsString)> {
        let before = |name, ours: &Path| {
            let theirs = env::var_os(name).filter(|value| !value.is_empty());
            let parts: Vec<_> = [ours.into()].into_iter().chain(theirs).collect();
            (name, parts.join(":".as_ref()))
        };
        // Preloading also beats a search path that is built into the executable. That variable
        // cannot hold a space, so such a path goes through the search instead.
        let has_space = self.dir.to_string_lossy().contains(char::is_whitespace);
        let preload = if has_space { "libcuda.so".into() } else { self.dir.join("libcuda.so") };
        let line = |c: &CardSpec| {
            format!("{} {} {} {} {}", c.arch.number(), c.sms, c.memory_mib, c.shared_memory, c.name)
        };
        let cards: Vec<_> = machine.cards.iter().map(line).collect();
        let newest_ptx = machine.driver.newest_ptx().map_or(0, |version| version.0);
        vec![
            before("LD_LIBRARY_PATH", &self.dir),
            before("LD_PRELOAD", &preload),
            ("FREEZE_KERNELS_STAND_IN_CARDS", cards.join("\n").into()),
            ("FREEZE_KERNELS_STAND_IN_DRIVER", machine.driver.code().to_string().into()),
            ("FREEZE_KERNELS_STAND_IN_PTX", newest_ptx.to_string().into()),
            ("FREEZE_KERNELS_STAND_IN_SEED", machine.seed.to_string().into()),
        ]
    }
}

/// Whether a library in `file` can be loaded, which a `noexec` mount or a security policy prevents.
fn is_loadable(file: &Path) -> std::io::Result<bool> {
    let (file, access) = (fs::File::open(file)?, libc::PROT_READ | libc::PROT_EXEC);
    // SAFETY: the page is mapped anew, never read, and unmapped at once.
    unsafe {
        let page = libc::mmap(null_mut(), 1, access, libc::MAP_PRIVATE, file.as_raw_fd(), 0);
        Ok(page != libc::MAP_FAILED && libc::munmap(page, 1) == 0)
    }
}

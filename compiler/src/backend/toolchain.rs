//! What makes recorded code ready to ship.

use crate::Error;
use crate::staging::Staging;
use frozen_kernels_bundle::{Blob, Code, Effort, Kernel, Manifest, Platform, Resources};
use frozen_kernels_host::{cache, vars};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// Which tools make machine code, and what is shipped with it.
#[derive(Debug, Default, PartialEq, clap::Args)]
pub struct ToolOptions {
    /// The assembler [default: from CUDA_PATH, PATH, a toolkit or NVIDIA's wheel]
    #[arg(long, value_name = "PATH")]
    pub ptxas: Option<PathBuf>,
    /// Keep assembled code here, or `off` [default: $FREEZE_KERNELS_CACHE, else freeze-kernels in your cache folder]
    #[arg(long, value_name = "DIR")]
    pub assembly_cache: Option<PathBuf>,
    /// Leave NVIDIA's libdevice and ROCm's device libraries out; a miss then needs a toolkit
    #[arg(long)]
    pub no_libdevice: bool,
    #[arg(skip)]
    pub machine_code: MachineCode,
}

/// Whether a bundle is to have machine code.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum MachineCode {
    #[default]
    Required,
    IfAssemblerIsInstalled,
    Omitted,
}

impl ToolOptions {
    /// The folder that keeps assembled code between freezes, and the work of one that ends midway.
    pub fn assembly_cache(&self) -> Option<PathBuf> {
        match self.assembly_cache.clone().or_else(|| vars::path("FREEZE_KERNELS_CACHE")) {
            Some(dir) => (!dir.as_os_str().eq_ignore_ascii_case("off")).then_some(dir),
            None => default_cache_folder(),
        }
    }
}

fn default_cache_folder() -> Option<PathBuf> {
    cache::default_dir().map(|dir| dir.with_file_name("freeze-kernels"))
}

/// The tool's cache folder as the variable names it, and then the default one.
pub fn cache_folders() -> impl Iterator<Item = PathBuf> {
    let named = ToolOptions::default().assembly_cache().filter(|it| vars::url_scheme(it).is_none());
    named.into_iter().chain(default_cache_folder())
}

pub fn portable_code(kernel: &Kernel) -> Result<Vec<u8>, Error> {
    kernel.portable.blob.decompress().map_err(Error::bundle(kernel.name.as_ref()))
}

/// The shipped form of one module.
#[derive(Debug, Clone, PartialEq)]
pub struct Finished {
    pub portable: Blob,
    pub machine: Option<Code>,
    pub resources: Option<Resources>,
    /// Why the assembler made no machine code of it, if it tried.
    pub refusal: Option<String>,
    /// How long its machine code took to make, now or when it was first made.
    pub assembly_time: Duration,
}

impl Finished {
    /// The code that was recorded, compressed for shipping.
    pub fn as_recorded(kernel: &Kernel) -> Result<Self, Error> {
        Self::unassembled(kernel, &portable_code(kernel)?)
    }

    /// The same, for a caller that has the kernel's [`portable_code`] already.
    pub fn unassembled(kernel: &Kernel, code: &[u8]) -> Result<Self, Error> {
        let portable =
            Blob::compress(code, Effort::Best).map_err(Error::bundle(kernel.name.as_ref()))?;
        Ok(Self { portable, ..Self::already(kernel) })
    }

    /// The code of a kernel that is in its shipped form.
    pub fn already(kernel: &Kernel) -> Self {
        Self {
            portable: kernel.portable.blob.clone(),
            machine: kernel.machine.clone(),
            resources: kernel.resources,
            refusal: None,
            assembly_time: Duration::ZERO,
        }
    }
}

/// The tools of one back end, for one freeze.
pub trait Toolchain: Sync {
    /// Variables that a program needs in order to compile.
    fn variables(&self) -> Vec<(&'static str, OsString)> {
        Vec::new()
    }

    /// The files besides the program that go into its compiled kernels.
    fn inputs(&self) -> Vec<PathBuf> {
        Vec::new()
    }

    /// If a tool is missing without which some kernels do not compile: the error for this symptom.
    fn blame(&self, _symptom: String) -> Option<Error> {
        None
    }

    fn finish(&self, _manifest: &Manifest, kernel: &Kernel) -> Result<Finished, Error> {
        Finished::as_recorded(kernel)
    }

    /// Notes in a bundle's platform which tools made it.
    fn sign(&self, _platform: &mut Platform) {}

    /// Stages the files that go beside a bundle of its back end.
    fn stage_beside(&self, _bundle: &Path, _staging: &mut Staging) -> Result<(), Error> {
        Ok(())
    }

    /// How often an assembler was started.
    fn assembler_runs(&self) -> u64 {
        0
    }
}

/// The toolchain of a back end whose driver does the rest.
pub struct Plain;

impl Toolchain for Plain {}

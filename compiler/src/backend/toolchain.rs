//! What makes recorded code ready to ship.

use crate::staging::Staging;
use crate::{Error, FreezeOptions, Progress};
use frozen_kernels_bundle::{Blob, Code, Effort, Kernel, Manifest, Platform, Resources};
use std::ffi::OsString;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

/// What a toolchain works with.
#[derive(Clone, Copy)]
pub struct Bench<'a> {
    pub options: &'a FreezeOptions,
    /// Whether a missing assembler is an error, unless the options ask for no machine code.
    pub needs_assembler: bool,
    pub scratch: &'a Path,
    pub stop: &'a AtomicBool,
    pub progress: &'a (dyn Fn(Progress) + Sync),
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
    /// With the code that was recorded, compressed for shipping.
    pub fn as_recorded(kernel: &Kernel) -> Result<Self, Error> {
        let recompressed = |code: Vec<u8>| Blob::compress(&code, Effort::Best);
        let portable = kernel.portable.blob.decompress().and_then(recompressed);
        Ok(Self {
            portable: portable.map_err(Error::bundle(kernel.name.as_ref()))?,
            machine: kernel.machine.clone(),
            resources: kernel.resources,
            refusal: None,
            assembly_time: Duration::ZERO,
        })
    }
}

/// The tools of one back end, for one freeze.
pub trait Toolchain: Sync {
    /// Variables that a recorded program needs in order to compile.
    fn variables(&self) -> Vec<(&'static str, OsString)> {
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

/// For a back end whose driver does the rest.
pub struct Plain;

impl Toolchain for Plain {}

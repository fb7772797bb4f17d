//! Assembling PTX with `ptxas`, and shipping libdevice.

use super::assemblies::Assemblies;
use super::libdevice::Libdevice;
use super::toolkit;
use crate::backend::toolchain::{Bench, Finished, Toolchain};
use crate::staging::Staging;
use crate::{Error, Progress};
use frozen_kernels_bundle::{Blob, Code, Effort, Kernel, Manifest, Platform};
use frozen_kernels_host::ptxas::{self, Cubin, Ptxas};
use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread::sleep;
use std::time::Duration;

/// The waits before `ptxas` is tried again.
const PAUSES: [Duration; 2] = [Duration::from_millis(200), Duration::from_secs(2)];

fn fault_of(error: &ptxas::Error) -> Option<ErrorKind> {
    match error {
        ptxas::Error::Run { cause, .. } => Some(cause.kind()),
        _ => None,
    }
}

pub struct Toolkit<'a> {
    bench: Bench<'a>,
    ptxas: Option<Ptxas>,
    libdevice_root: Option<PathBuf>,
    /// Looked for when the first bundle is written.
    to_ship: OnceLock<Option<Libdevice>>,
    ptxas_runs: AtomicU64,
    /// What earlier freezes assembled.
    assemblies: Option<Assemblies>,
}

impl<'a> Toolkit<'a> {
    pub fn find(bench: Bench<'a>) -> Result<Self, Error> {
        let options = bench.options;
        let ptxas = match (!options.ptx_only).then(|| toolkit::ptxas(options.ptxas.as_deref())) {
            Some(Err(Error::NoPtxas)) if !bench.needs_assembler => None,
            found => found.transpose()?,
        };
        let kept_in = options.assembly_cache.as_deref().zip(ptxas.as_ref());
        Ok(Self {
            bench,
            assemblies: kept_in.map(|(dir, ptxas)| Assemblies::new(dir, ptxas.version())),
            libdevice_root: toolkit::libdevice_root(ptxas.as_ref()),
            ptxas,
            to_ship: OnceLock::new(),
            ptxas_runs: 0.into(),
        })
    }

    fn warn(&self, warning: String) {
        (self.bench.progress)(Progress::Warning(warning));
    }

    /// A `ptxas` that was killed, usually for want of memory, may fare better a moment later.
    fn run_persistently(&self, ptxas: &Ptxas, ptx: &[u8]) -> Result<Cubin, ptxas::Error> {
        let run = || {
            self.ptxas_runs.fetch_add(1, Ordering::Relaxed);
            ptxas.assemble(ptx, self.bench.scratch, self.bench.stop)
        };
        for pause in PAUSES {
            match run() {
                Err(error) if fault_of(&error) == Some(ErrorKind::Interrupted) => sleep(pause),
                result => return result,
            }
        }
        run()
    }

    /// The inner error is what `ptxas` says if it refuses the module.
    fn assemble(
        &self,
        ptxas: &Ptxas,
        name: &str,
        ptx: &[u8],
    ) -> Result<Result<Cubin, String>, Error> {
        let error = match self.run_persistently(ptxas, ptx) {
            Ok(cubin) => return Ok(Ok(cubin)),
            Err(error) => error,
        };
        // Ctrl-C reaches ptxas too.
        if matches!(error, ptxas::Error::Stopped) || self.bench.stop.load(Ordering::Relaxed) {
            return Err(Error::Interrupted);
        }
        if let ptxas::Error::Refused(_) = error {
            return Ok(Err(error.to_string()));
        }
        Err(match fault_of(&error) {
            Some(ErrorKind::Interrupted) => {
                Error::PtxasKilled { kernel: name.into(), cause: error }
            }
            Some(ErrorKind::StorageFull) => Error::TemporaryFolderFull,
            Some(ErrorKind::FileTooLarge) => {
                Error::io("assemble", name.as_ref())(ErrorKind::FileTooLarge.into())
            }
            _ => error.into(),
        })
    }

    fn libdevice_to_ship(&self) -> Option<Libdevice> {
        let root = self.libdevice_root.as_deref()?;
        let libdevice = Libdevice::in_toolkit(root);
        if libdevice.is_none() {
            self.warn(format!(
                "libdevice is not shipped, so a miss needs a toolkit: {} has no licence text to go \
                 with it. Put NVIDIA's there as EULA.txt, or pass --no-libdevice",
                root.display()
            ));
        }
        libdevice
    }
}

impl Toolchain for Toolkit<'_> {
    fn variables(&self) -> Vec<(&'static str, OsString)> {
        toolkit::variables(self.libdevice_root.as_deref())
    }

    fn blame(&self, symptom: String) -> Option<Error> {
        self.libdevice_root.is_none().then_some(Error::NoLibdevice(symptom))
    }

    fn finish(&self, manifest: &Manifest, kernel: &Kernel) -> Result<Finished, Error> {
        let Some(ptxas) = self.ptxas.as_ref().filter(|_| kernel.machine.is_none()) else {
            return Finished::as_recorded(kernel);
        };
        let in_kernel = || Error::bundle(kernel.name.as_ref());
        let ptx = kernel.portable.blob.decompress().map_err(in_kernel())?;
        if let Some(finished) = self.assemblies.as_ref().and_then(|kept| kept.get(manifest, &ptx)) {
            return Ok(finished);
        }

        let unassembled = Finished::as_recorded(kernel)?;
        let cubin = match self.assemble(ptxas, &kernel.name, &ptx)? {
            Ok(cubin) => cubin,
            Err(refusal) => return Ok(Finished { refusal: Some(refusal), ..unassembled }),
        };
        let blob = Blob::compress(&cubin.image, Effort::Best).map_err(in_kernel())?;
        let finished = Finished {
            machine: Some(Code { blob, oldest_driver: Some(cubin.oldest_driver) }),
            resources: Some(cubin.resources),
            assembly_time: cubin.took,
            ..unassembled
        };
        if let Some(kept) = self.assemblies.as_ref().filter(|k| k.put(&ptx, &finished).is_err()) {
            self.warn(format!(
                "cannot keep assembled code in {}. Choose a folder with --assembly-cache",
                kept.dir().display()
            ));
        }
        Ok(finished)
    }

    fn sign(&self, platform: &mut Platform) {
        if let Platform::Cuda(platform) = platform {
            platform.ptxas = platform.ptxas.max(self.ptxas.as_ref().map(Ptxas::version));
        }
    }

    fn stage_beside(&self, bundle: &Path, staging: &mut Staging) -> Result<(), Error> {
        if self.bench.options.no_libdevice {
            Libdevice::remove_beside(bundle, staging);
        } else if let Some(libdevice) = self.to_ship.get_or_init(|| self.libdevice_to_ship()) {
            libdevice.stage_beside(bundle, staging)?;
        }
        Ok(())
    }

    fn assembler_runs(&self) -> u64 {
        self.ptxas_runs.load(Ordering::Relaxed)
    }
}

//! Assembling PTX with `ptxas`, and shipping libdevice.

use super::assemblies::Assemblies;
use super::toolkit::{self, INSTALL};
use crate::Error;
use crate::backend::maths::Installed;
use crate::backend::toolchain::{Finished, MachineCode, ToolOptions, Toolchain, portable_code};
use crate::context::Context;
use crate::staging::Staging;
use frozen_kernels_bundle::{Blob, Code, Effort, Kernel, Manifest, Platform};
use frozen_kernels_host::libdevice;
use frozen_kernels_host::ptxas::{self, Cubin, Ptxas};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

/// The waits before a killed `ptxas` is tried again. Memory may be free a moment later.
const PAUSES: [Duration; 2] = [Duration::from_millis(200), Duration::from_secs(2)];

/// Where NVIDIA's installers, its wheel and Debian's packages put the licence, from a toolkit's folder.
const LICENCES: &[&str] = &[
    "EULA.txt",
    "LICENSE",
    "../../nvidia_cuda_nvcc*.dist-info/licenses/License.txt",
    "../../nvidia_cuda_nvcc*.dist-info/License.txt",
    "/usr/share/doc/cuda-nv[cv][cm]-*/copyright",
    "/usr/share/doc/nvidia-cuda-toolkit/copyright",
];

pub struct Toolkit<'a> {
    options: &'a ToolOptions,
    context: &'a Context<'a>,
    ptxas: Option<Ptxas>,
    libdevice: Installed,
    ptxas_runs: AtomicU64,
    /// What earlier freezes assembled.
    assemblies: Option<Assemblies>,
}

fn broken(cause: ptxas::Error) -> Error {
    Error::Tool(format!("{cause}. Check --ptxas, or get one with `{INSTALL}`"))
}

fn find_ptxas(options: &ToolOptions) -> Result<Option<Ptxas>, Error> {
    match (options.machine_code, &options.ptxas) {
        (MachineCode::Omitted, _) => Ok(None),
        (_, Some(path)) => {
            Ptxas::at(&which::which(path).unwrap_or(path.clone())).map(Some).map_err(broken)
        }
        (MachineCode::IfAssemblerIsInstalled, None) => Ok(toolkit::installed_ptxas()),
        (MachineCode::Required, None) => toolkit::installed_ptxas().map(Some).ok_or_else(|| {
            Error::Tool(format!(
                "ptxas, NVIDIA's assembler, was not found. Get it with `{INSTALL}`, name it with \
                 --ptxas, or pass --ptx-only to freeze without machine code"
            ))
        }),
    }
}

impl<'a> Toolkit<'a> {
    pub fn find(options: &'a ToolOptions, context: &'a Context) -> Result<Self, Error> {
        let ptxas = find_ptxas(options)?;
        let kept_in = options.assembly_cache().zip(ptxas.as_ref());
        Ok(Self {
            options,
            context,
            assemblies: kept_in.map(|(dir, ptxas)| Assemblies::new(&dir, ptxas.version())),
            libdevice: Installed::new(
                &libdevice::LIBRARY,
                toolkit::libdevice_root(ptxas.as_ref()),
                LICENCES,
            ),
            ptxas,
            ptxas_runs: 0.into(),
        })
    }

    fn run_retrying_kills(&self, ptxas: &Ptxas, ptx: &[u8]) -> Result<Cubin, ptxas::Error> {
        let mut pauses = PAUSES.into_iter();
        loop {
            self.ptxas_runs.fetch_add(1, Ordering::Relaxed);
            match (ptxas.assemble(ptx, self.context.scratch(), &self.context.stop), pauses.next()) {
                (Err(ptxas::Error::Killed(_)), Some(pause)) => std::thread::sleep(pause),
                (result, _) => return result,
            }
        }
    }
}

impl Toolchain for Toolkit<'_> {
    fn variables(&self) -> Vec<(&'static str, OsString)> {
        self.libdevice.variables()
    }

    fn blame(&self, symptom: String) -> Option<Error> {
        self.libdevice.root.is_none().then(|| {
            Error::Failed(format!(
                "{symptom}\nlibdevice was not found, and kernels that use maths functions cannot \
                 compile without it. Get it with `{INSTALL}`, or set CUDA_PATH"
            ))
        })
    }

    fn inputs(&self) -> Vec<PathBuf> {
        self.libdevice.files()
    }

    fn finish(&self, manifest: &Manifest, kernel: &Kernel) -> Result<Finished, Error> {
        let (Some(ptxas), None) = (&self.ptxas, &kernel.machine) else {
            return Finished::as_recorded(kernel);
        };
        let ptx = portable_code(kernel)?;
        if let Some(finished) = self.assemblies.as_ref().and_then(|kept| kept.get(manifest, &ptx)) {
            return Ok(finished);
        }

        let unassembled = Finished::unassembled(kernel, &ptx)?;
        let assembled = self.run_retrying_kills(ptxas, &ptx);
        // Ctrl-C reaches ptxas too.
        self.context.heed_stop()?;
        let cubin = match assembled {
            Ok(cubin) => cubin,
            Err(refusal @ ptxas::Error::Refused(_)) => {
                return Ok(Finished { refusal: Some(refusal.to_string()), ..unassembled });
            }
            Err(ptxas::Error::DiskFull) => return Err(Error::TemporaryFolderFull),
            Err(cause @ ptxas::Error::FileTooLarge) => return Err(Error::Tool(cause.to_string())),
            Err(cause @ ptxas::Error::Killed(_)) => {
                return Err(Error::Tool(format!(
                    "{} was not assembled in three tries: {cause}. If memory ran out, lower --jobs; \
                     otherwise name another assembler with --ptxas, or pass --ptx-only",
                    kernel.name
                )));
            }
            Err(cause) => return Err(broken(cause)),
        };
        let blob = Blob::compress(&cubin.image, Effort::Best)
            .map_err(Error::bundle(kernel.name.as_ref()))?;
        let finished = Finished {
            machine: Some(Code { blob, oldest_driver: Some(cubin.oldest_driver) }),
            resources: Some(cubin.resources),
            assembly_time: cubin.took,
            ..unassembled
        };
        if let Some(kept) = self.assemblies.as_ref().filter(|k| k.put(&ptx, &finished).is_err()) {
            self.context.warn(format!(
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
        self.libdevice.stage_beside(bundle, !self.options.no_libdevice, staging, self.context)
    }

    fn assembler_runs(&self) -> u64 {
        self.ptxas_runs.load(Ordering::Relaxed)
    }
}

//! What a freeze for HIP needs: no assembler, since CubeCL makes machine code, but ROCm's device libraries.

use crate::Error;
use crate::backend::interface::Listing;
use crate::backend::maths::Installed;
use crate::backend::toolchain::{Finished, ToolOptions, Toolchain, portable_code};
use crate::context::Context;
use crate::staging::Staging;
use freeze_kernels_stand_in::code_object::CodeObject;
use frozen_kernels_bundle::{Code, Kernel, Manifest, Resources};
use frozen_kernels_host::device_libs::LIBRARY;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

const INSTALL: &str = "Install the package rocm-device-libs, from AMD or conda-forge, and set \
    CUBECL_ROCM_DEVICE_LIB_PATH to the folder of its ocml.bc";

/// Where AMD's packages, conda-forge's and those of distributions put the licence, from the folder of
/// the libraries.
const LICENCES: &[&str] = &[
    "LICENSE.TXT",
    "../../share/doc/[Rr][Oo][Cc]m-[Dd]evice-[Ll]ibs/LICENSE*",
    "../../../share/doc/[Rr][Oo][Cc]m-[Dd]evice-[Ll]ibs/LICENSE*",
    "../../../../../../../../share/doc/[Rr][Oo][Cc]m-[Dd]evice-[Ll]ibs/LICENSE*",
    "/usr/share/licenses/rocm-device-libs/LICENSE*",
    "/usr/share/doc/rocm-device-libs*/copyright",
];

/// The bytes of one register of a thread.
const REGISTER: u32 = 4;

pub struct DeviceLibs<'a> {
    options: &'a ToolOptions,
    context: &'a Context<'a>,
    installed: Installed,
}

/// The folder that CubeCL finds, without the links by which ROCm gives it several names.
fn folder() -> Option<PathBuf> {
    (LIBRARY.in_use)()?.canonicalize().ok()
}

impl<'a> DeviceLibs<'a> {
    pub fn find(options: &'a ToolOptions, context: &'a Context) -> Self {
        Self { options, context, installed: Installed::new(&LIBRARY, folder(), LICENCES) }
    }
}

impl Toolchain for DeviceLibs<'_> {
    fn variables(&self) -> Vec<(&'static str, OsString)> {
        self.installed.variables()
    }

    fn inputs(&self) -> Vec<PathBuf> {
        self.installed.files()
    }

    fn blame(&self, symptom: String) -> Option<Error> {
        self.installed.root.is_none().then(|| {
            Error::Failed(format!(
                "{symptom}\nROCm's device libraries were not found, and kernels that use some maths \
                 functions cannot compile without them. {INSTALL}"
            ))
        })
    }

    /// The code object is both of a kernel's images, and is stored once.
    fn finish(&self, _: &Manifest, kernel: &Kernel) -> Result<Finished, Error> {
        let code = portable_code(kernel)?;
        let recorded = Finished::unassembled(kernel, &code)?;
        let entry_point = CodeObject::read(&code).and_then(|mut object| object.kernels.pop());
        let resources = entry_point.map(|it| Resources {
            registers: it.vector_registers,
            spills: it.spilled_registers.saturating_mul(REGISTER),
        });
        Ok(Finished { machine: Some(Code::new(recorded.portable.clone())), resources, ..recorded })
    }

    fn stage_beside(&self, bundle: &Path, staging: &mut Staging) -> Result<(), Error> {
        self.installed.stage_beside(bundle, !self.options.no_libdevice, staging, self.context)
    }
}

/// What `doctor` says of the libraries.
pub fn listing() -> Listing {
    let folder = folder().map(|folder| folder.display().to_string());
    let place = match &folder {
        Some(folder) => format!("in {folder}"),
        None => "not found; HIP targets need the package rocm-device-libs".into(),
    };
    let lines = vec![format!("{:15} {place}", "ROCm libraries")];
    Listing { json: serde_json::json!({ "rocm_device_libs": folder }), lines }
}

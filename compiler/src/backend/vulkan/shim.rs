//! Putting RADV on Mesa's no-op shim under a program, and reading what became of that.

use super::mesa::Mesa;
use super::radeon::Radeon;
use crate::Error;
use crate::backend::loader;
use frozen_kernels_host::probe;
use std::ffi::OsString;
use std::fs;
use std::path::Path;

const FRONT: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/radv_front.so"));

/// Writes what a run needs into its private folder, and gives the variables under which the program
/// meets `radeon` and no other Vulkan device.
pub fn set_up(radeon: &Radeon, dir: &Path) -> Result<Vec<(&'static str, OsString)>, Error> {
    let mesa = Mesa::find()?;
    let (front, manifest, shim) =
        (dir.join("front.so"), dir.join("front.json"), dir.join("shim.so"));
    loader::write_library(&front, FRONT)?;
    std::os::unix::fs::symlink(&mesa.shim, &shim).map_err(Error::io("link", &shim))?;
    let driver = r#"{"file_format_version": "1.0.0", "ICD": {"library_path": "./front.so", "api_version": "1.4.0"}}"#;
    fs::write(&manifest, driver).map_err(Error::io("write", &manifest))?;

    let searched = std::env::join_paths([dir].into_iter().chain(mesa.own_libraries.as_deref()));
    let searched =
        searched.map_err(|_| Error::NoMesa("the path of Mesa cannot hold ':'. Move it".into()))?;
    Ok(vec![
        loader::before("LD_LIBRARY_PATH", searched.as_ref()),
        loader::preload(&shim),
        ("AMDGPU_GPU_ID", mesa.name_for(radeon.family)?.into()),
        ("VK_DRIVER_FILES", manifest.clone().into()),
        ("VK_ICD_FILENAMES", manifest.into()),
        // wgpu also probes OpenGL, whose driver would add its own files to the cache.
        ("__EGL_VENDOR_LIBRARY_FILENAMES", "/dev/null".into()),
        (probe::vulkan::SHIM, dir.into()),
        ("FREEZE_KERNELS_SHIM_DRIVER", mesa.driver.into()),
        ("FREEZE_KERNELS_SHIM_CARD", format!("{} {}", radeon.id, radeon.name).into()),
    ])
}

/// What a run has left in that folder.
#[derive(Debug, Default)]
pub struct Traces {
    pub has_read: bool,
    /// Why RADV did not load.
    unloadable: Option<String>,
}

impl Traces {
    pub fn read(dir: &Path) -> Self {
        Self {
            has_read: dir.join("read").exists(),
            unloadable: fs::read_to_string(dir.join("unloadable")).ok(),
        }
    }

    pub fn failure(&self) -> Option<Error> {
        let why = self.unloadable.as_ref()?;
        Some(Error::NoMesa(format!(
            "RADV does not load: {why}. Install the packages that it depends on"
        )))
    }

    pub fn doubt(&self) -> Option<&'static str> {
        self.has_read.then_some(
            "the program reads results back, and as a Radeon it gets zeros, since no kernel runs. If \
             they decide what it launches next, freeze on the card with --target vulkan, or go by \
             frozen_kernels::is_stand_in()",
        )
    }
}

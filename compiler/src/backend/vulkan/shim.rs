//! Putting RADV on Mesa's no-op shim under a program, and reading what became of that.

use super::Vulkan;
use super::mesa::{CANNOT_ANSWER, Mesa};
use super::radeon::Radeon;
use crate::Error;
use crate::backend::Backend;
use crate::backend::driver::{Driver, Simulation, Trace};
use freeze_kernels_stand_in::{RADV_FRONT, loader};
use frozen_kernels_bundle::Device;
use frozen_kernels_bundle::radeon::Family;
use frozen_kernels_host::probe;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

const MANIFEST: &str = r#"{"file_format_version": "1.0.0", "ICD": {"library_path": "./front.so", "api_version": "1.4.0"}}"#;
const READS_ZEROS: &str = "the program reads results back, and as a Radeon it gets zeros, since no \
    kernel runs. If they decide what it launches next, freeze on the card with --target vulkan, or go \
    by frozen_kernels::is_stand_in()";

/// RADV as one Radeon. The program meets no other Vulkan device.
#[derive(Debug)]
pub struct Shim {
    radeon: Radeon,
    mesa: Mesa,
    /// What this shim calls the card's family.
    family: &'static str,
}

impl Shim {
    pub fn find(radeon: Radeon) -> Result<Box<dyn Driver>, Error> {
        let mesa = Mesa::find()?;
        Ok(Box::new(Self { family: mesa.name_for(radeon.family)?, mesa, radeon }))
    }
}

impl Driver for Shim {
    fn backend(&self) -> &'static dyn Backend {
        &Vulkan
    }

    fn card_name(&self) -> Option<&str> {
        Some(&self.radeon.name)
    }

    fn inputs(&self) -> Vec<PathBuf> {
        vec![self.mesa.driver.clone()]
    }

    fn prepare(&self, command: &mut Command, dir: &Path, _: &Simulation) -> Result<(), Error> {
        let Self { radeon, mesa, family } = self;
        let (manifest, shim) = (dir.join("front.json"), dir.join("shim.so"));
        loader::write_library(&dir.join("front.so"), RADV_FRONT)
            .map_err(Error::io("write to", dir))?;
        std::os::unix::fs::symlink(&mesa.shim, &shim).map_err(Error::io("link", &shim))?;
        fs::write(&manifest, MANIFEST).map_err(Error::io("write", &manifest))?;

        let searched = std::env::join_paths([dir].into_iter().chain(mesa.own_libraries.as_deref()));
        let searched = searched.map_err(|_| {
            Error::Tool(format!("{CANNOT_ANSWER}: the path of Mesa cannot hold ':'. Move it"))
        })?;
        command
            .envs([loader::before("LD_LIBRARY_PATH", searched.as_ref()), loader::preload(&shim)])
            .env("AMDGPU_GPU_ID", family)
            .envs([("VK_DRIVER_FILES", &manifest), ("VK_ICD_FILENAMES", &manifest)])
            // wgpu also probes OpenGL, whose driver would add its own files to the cache.
            .env("__EGL_VENDOR_LIBRARY_FILENAMES", "/dev/null")
            .env(probe::vulkan::SHIM, dir)
            .env("FREEZE_KERNELS_SHIM_DRIVER", &mesa.driver)
            .env("FREEZE_KERNELS_SHIM_CARD", format!("{} {}", radeon.id, radeon.name));
        Ok(())
    }

    fn read(&self, dir: &Path) -> Trace {
        let breakdown = fs::read_to_string(dir.join("unloadable")).ok().map(|why| {
            format!("{CANNOT_ANSWER}: RADV does not load: {why}. Install the packages that it depends on")
        });
        let doubt = dir.join("read").exists().then_some(READS_ZEROS);
        Trace { breakdown, doubt, ..Trace::default() }
    }

    fn has(&self, device: &Device) -> bool {
        let Device::Vulkan(device) = device else { return false };
        let family = device.chip().and_then(Family::of_chip);
        device.id == self.radeon.id && family == Some(self.radeon.family)
    }
}

//! Finding RADV and Mesa's no-op DRM shim.

use crate::Error;
use frozen_kernels_bundle::radeon::Family;
use frozen_kernels_host::vars;
use std::path::{Path, PathBuf};

/// Names a folder into which Mesa's packages were unpacked, or its install prefix.
const VARIABLE: &str = "FREEZE_KERNELS_MESA";
pub const CANNOT_ANSWER: &str = "cannot answer as a Radeon";
const DRIVER: &str = "libvulkan_radeon.so";
const SHIM: &str = "libamdgpu_noop_drm_shim.so";

#[derive(Debug, Clone)]
pub struct Mesa {
    pub driver: PathBuf,
    pub shim: PathBuf,
    /// Where its libraries are, unless it is the system's.
    pub own_libraries: Option<PathBuf>,
}

impl Mesa {
    pub fn find() -> Result<Self, Error> {
        let chosen = vars::path(VARIABLE).and_then(|root| std::path::absolute(root).ok());
        let root = chosen.as_deref().unwrap_or(Path::new("/"));
        let multiarch = format!("lib/{}-linux-gnu", std::env::consts::ARCH);
        let folders = ["usr", "usr/local", ""].map(|prefix| {
            [&multiarch, "lib64", "lib", ""].map(|folder| root.join(prefix).join(folder))
        });
        let find = |name| {
            let found =
                folders.as_flattened().iter().map(|it| it.join(name)).find(|it| it.is_file());
            found.ok_or_else(|| {
                Error::Tool(format!(
                    "{CANNOT_ANSWER}: {name} was not found under {}. Install mesa-vulkan-drivers and \
                     mesa-drm-shim (on Debian 12, from bookworm-backports), or unpack them and set {VARIABLE}",
                    root.display()
                ))
            })
        };
        let (driver, shim) = (find(DRIVER)?, find(SHIM)?);
        let own_libraries = chosen.as_ref().and(driver.parent()).map(Path::to_owned);
        Ok(Self { driver, shim, own_libraries })
    }

    /// What this shim calls the family. It aborts the program at a name that it does not know.
    pub fn name_for(&self, family: &Family) -> Result<&'static str, Error> {
        let shim = std::fs::read(&self.shim).map_err(Error::io("read", &self.shim))?;
        let is_known =
            |name: &&str| shim.split(|&byte| byte == 0).any(|it| it.ends_with(name.as_bytes()));
        family.names.iter().copied().find(is_known).ok_or_else(|| {
            Error::Tool(format!(
                "{CANNOT_ANSWER}: {} cannot answer as the {} family. Use a newer Mesa, or freeze on \
                 the card with --target vulkan",
                self.shim.display(),
                family.names[0]
            ))
        })
    }
}

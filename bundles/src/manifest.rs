//! What a bundle was made from and for, and whether that is what a process has met.

use crate::{BuildId, Error, Mismatch, Platform};
use serde::{Deserialize, Serialize};

/// The identity of a bundle. Matching reads this, never the file's name.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Manifest {
    /// The target that was asked for, such as `sm_86` or `a10g`. For people only.
    pub target: String,
    /// The executable or library that the kernels belong to.
    pub build: BuildId,
    /// The version of CubeCL that compiled them.
    pub cubecl: String,
    /// The back end and devices that they are for.
    pub platform: Platform,
}

impl Manifest {
    /// Checks that the bundle belongs to this program.
    pub fn check_program(&self, build: &BuildId, cubecl: &str) -> Result<(), Mismatch> {
        // Another CubeCL implies another build, so it is named first as the deeper cause.
        if self.cubecl != cubecl {
            return Err(Mismatch::Cubecl { frozen: self.cubecl.clone(), running: cubecl.into() });
        }
        self.check_build(build)
    }

    /// Checks that the bundle belongs to this build.
    pub fn check_build(&self, build: &BuildId) -> Result<(), Mismatch> {
        if self.build != *build {
            return Err(Mismatch::Build { frozen: self.build.clone(), running: build.clone() });
        }
        Ok(())
    }

    /// Widens this manifest to cover `other`, and returns where each of its cards now stands.
    pub(crate) fn unite(&mut self, other: &Self) -> Result<Vec<usize>, Error> {
        let Self { target: _, build, cubecl, platform } = other;
        Error::unless_same("CubeCL version", &self.cubecl, cubecl)?;
        Error::unless_same("build", &self.build, build)?;
        self.platform.unite(platform)
    }
}

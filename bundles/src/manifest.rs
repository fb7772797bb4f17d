//! What a bundle was made from and for, and whether that is what a process has met.

use crate::{BuildId, Device, Error, Key, Mismatch, Platform};
use serde::{Deserialize, Serialize};

/// The identity of a bundle. Matching reads this, never the file's name.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Manifest {
    /// The target that was asked for, such as `sm_86` or `a10g`. For people only.
    pub target: String,
    /// The executable or library that the kernels belong to.
    pub build: BuildId,
    /// A hash of that file's code and constants, which tells builds apart that were given one id.
    /// The tool compares it. The runtime does not, since it would have to read the whole file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub code: Option<Key>,
    /// The version of CubeCL that compiled them.
    pub cubecl: String,
    /// The back end and devices that they are for.
    pub platform: Platform,
}

impl Manifest {
    /// The manifest of what one build compiles or measures on `device`.
    pub fn of(device: &Device, build: BuildId, cubecl: &str) -> Self {
        let (target, platform) = (device.bundle_name(), device.platform());
        Self { target, build, code: None, cubecl: cubecl.into(), platform }
    }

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

    /// Checks that the bundle was frozen from this very code, if both hashes are known.
    pub fn check_code(&self, code: Option<Key>) -> Result<(), Mismatch> {
        match self.code.zip(code) {
            Some((frozen, now)) if frozen != now => Err(Mismatch::Code),
            _ => Ok(()),
        }
    }

    /// Widens this manifest to cover `other`, and returns where each of its cards now stands.
    pub(crate) fn unite(&mut self, other: &Self) -> Result<Vec<usize>, Error> {
        let Self { target: _, build, code, cubecl, platform } = other;
        Error::unless_same("CubeCL version", &self.cubecl, cubecl)?;
        Error::unless_same("build", &self.build, build)?;
        if let Some((ours, theirs)) = self.code.zip(*code) {
            Error::unless_same("the program's code, under one build id", ours, theirs)?;
        }
        self.code = self.code.or(*code);
        self.platform.unite(platform)
    }
}

use super::layout::KERNELS;
use frozen_kernels_bundle::{BlobRef, Bundle, Kernel, Key, Kind, Manifest};
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// Tells one version of a library that CubeCL links into kernels from another.
pub type Fingerprint = NonZero<u32>;

/// The folder of the cache that holds the kernels of one build for one device.
#[derive(Debug, Clone)]
pub struct Partition {
    pub(super) dir: PathBuf,
    /// What they have in common.
    pub manifest: Manifest,
}

impl Partition {
    /// Its folder.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// Whether there is a file for `key`.
    pub fn contains(&self, key: Key) -> bool {
        KERNELS.entry_path(&self.dir, key).exists()
    }

    /// The keys that there are files for, in no order.
    pub fn keys(&self) -> impl Iterator<Item = Key> + use<> {
        KERNELS.keys_in(&self.dir)
    }

    /// The record of a kernel, without reading its images or counting as a use.
    pub fn record(&self, key: Key) -> Option<Kernel<BlobRef>> {
        let entry = Bundle::open(&KERNELS.entry_path(&self.dir, key)).ok()?;
        entry.kernel(&entry.find(Kind::KERNEL, key).next()?).ok()
    }

    /// The library, such as libdevice, that was linked into its kernels. CubeCL's keys leave that
    /// out, so it is folded into the last digits of the folder's name.
    pub fn library(&self) -> Option<Fingerprint> {
        Fingerprint::new(self.difference()?.try_into().ok()?)
    }

    /// The partition for the same device and another library.
    pub fn with_library(self, library: Option<Fingerprint>) -> Self {
        let digits = u128::from(library.map_or(0, Fingerprint::get));
        let name = Key::from(u128::from(self.manifest.platform.code_key()) ^ digits);
        Self { dir: self.dir.with_file_name(name.to_string()), ..self }
    }

    /// When a kernel was last added.
    pub fn modified(&self) -> Option<SystemTime> {
        self.dir.metadata().ok().as_ref().map(crate::age::modified)
    }

    /// The bits in which the folder's name differs from the device's key.
    fn difference(&self) -> Option<u128> {
        let name: Key = self.dir.file_name()?.to_str()?.parse().ok()?;
        Some(u128::from(name) ^ u128::from(self.manifest.platform.code_key()))
    }
}

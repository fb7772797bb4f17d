use super::layout::KERNELS;
use crate::libdevice::Fingerprint;
use frozen_kernels_bundle::{BlobRef, Bundle, Kernel, Key, Kind, Manifest};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// The kernels of one build for one device.
#[derive(Debug, Clone)]
pub struct Shelf {
    pub(super) dir: PathBuf,
    /// What they have in common.
    pub manifest: Manifest,
}

impl Shelf {
    /// Its folder.
    #[doc(hidden)]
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
    #[doc(hidden)]
    pub fn record(&self, key: Key) -> Option<Kernel<BlobRef>> {
        let entry = Bundle::open(&KERNELS.entry_path(&self.dir, key)).ok()?;
        entry.kernel(&entry.find(Kind::KERNEL, key).next()?).ok()
    }

    /// The libdevice that its kernels were compiled with, if there was one. CubeCL's keys leave it
    /// out, so it is folded into the last digits of the folder's name.
    #[doc(hidden)]
    pub fn libdevice(&self) -> Option<Fingerprint> {
        Fingerprint::new(self.difference()?.try_into().ok()?)
    }

    /// The shelf for the same device and another libdevice.
    #[doc(hidden)]
    pub fn with_libdevice(self, libdevice: Option<Fingerprint>) -> Self {
        let digits = u128::from(libdevice.map_or(0, Fingerprint::get));
        let name = Key::from(u128::from(self.manifest.platform.code_key()) ^ digits);
        Self { dir: self.dir.with_file_name(name.to_string()), ..self }
    }

    /// When a kernel was last added.
    #[doc(hidden)]
    pub fn modified(&self) -> Option<SystemTime> {
        self.dir.metadata().ok().as_ref().map(crate::age::modified)
    }

    /// The bits in which the folder's name differs from the device's key.
    fn difference(&self) -> Option<u128> {
        let name: Key = self.dir.file_name()?.to_str()?.parse().ok()?;
        Some(u128::from(name) ^ u128::from(self.manifest.platform.code_key()))
    }
}

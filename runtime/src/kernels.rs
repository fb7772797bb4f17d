//! The program's handle on the installation.

use frozen_kernels_host::report::Report;
use frozen_kernels_link::Installation;
use std::path::Path;

/// A handle on the installation, which lasts until the process ends.
///
/// Dropping it only [flushes](Self::flush).
#[derive(Clone)]
pub struct Kernels(pub(crate) Option<&'static Installation>);

impl Kernels {
    /// Whether CubeCL takes its kernels from this crate. False if [`install`](crate::install()) had to give up.
    pub fn is_active(&self) -> bool {
        self.0.is_some()
    }

    /// The counters and misses so far.
    pub fn report(&self) -> Report {
        self.0.map(|installed| installed.report()).unwrap_or_default()
    }

    /// The disk cache's folder, unless it is off.
    pub fn cache_dir(&self) -> Option<&Path> {
        self.0?.cache_dir()
    }

    /// Writes what has been compiled to the disk cache now. A background thread does the same
    /// within half a second, and so does a normal exit. None of them waits more than 1.5 s for a
    /// disk that does not answer.
    pub fn flush(&self) {
        if let Some(installed) = self.0 {
            installed.flush();
        }
    }
}

impl Drop for Kernels {
    fn drop(&mut self) {
        self.flush();
    }
}

impl std::fmt::Debug for Kernels {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Kernels").field("active", &self.is_active()).finish()
    }
}

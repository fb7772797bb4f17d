//! Telling the launches of CubeCL's tuner from the program's.

use frozen_kernels_link::backend::cuda::stand_in::Probe;
use std::sync::OnceLock;

/// The first call searches CubeCL's memory, and must come before a device is opened.
pub fn probe() -> Option<Probe> {
    static PROBE: OnceLock<Option<Probe>> = OnceLock::new();
    #[cfg(target_os = "linux")]
    let search = crate::version::benchmarks::probe;
    #[cfg(not(target_os = "linux"))]
    let search = || None;
    *PROBE.get_or_init(search)
}

//! Telling the launches of CubeCL's tuner from the program's.

use frozen_kernels_link::adapter::IsBenchmark;
use std::sync::OnceLock;

/// The first call searches CubeCL's memory, and must come before a device is opened.
pub fn probe() -> Option<IsBenchmark> {
    static PROBE: OnceLock<Option<IsBenchmark>> = OnceLock::new();
    #[cfg(target_os = "linux")]
    let search = crate::version::benchmarks::probe;
    #[cfg(not(target_os = "linux"))]
    let search = || None;
    *PROBE.get_or_init(search)
}

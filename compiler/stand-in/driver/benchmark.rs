//! Telling a benchmark from work.

use std::sync::{PoisonError, RwLock};

/// Says whether a launch that is made now only benchmarks. There is one for each copy of the runtime.
type Probe = extern "C" fn() -> bool;

static PROBES: RwLock<Vec<Probe>> = RwLock::new(Vec::new());

/// The runtime calls this, since the driver API does not tell a benchmark from work.
#[unsafe(no_mangle)]
pub extern "C" fn freeze_kernels_stand_in_benchmarks(probe: Probe) {
    PROBES.write().unwrap_or_else(PoisonError::into_inner).push(probe);
}

pub fn is_benchmark() -> bool {
    PROBES.read().unwrap_or_else(PoisonError::into_inner).iter().any(|probe| probe())
}

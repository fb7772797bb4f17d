//! CubeCL's hooks on launches.

use cubecl_server::launched::LaunchedKernels;
use cubecl_server::logging::{LaunchObservation, LaunchObserver};
use frozen_kernels_bundle::Key;
use frozen_kernels_link::adapter::Trace;
use std::sync::Arc;

struct Observer(Box<dyn Fn(&'static str) + Send + Sync>);

impl LaunchObserver for Observer {
    fn launched(&self, kernel: &'static str) {
        (self.0)(kernel);
    }
}

/// Calls `launched` before every launch from now on, with the name of the kernel's type.
pub fn observe(launched: Box<dyn Fn(&'static str) + Send + Sync>) {
    // Never ended: ending it would also remove an observer that the program has put on top.
    std::mem::forget(LaunchObservation::new(Arc::new(Observer(launched))));
}

pub struct LaunchTrace(LaunchedKernels);

impl LaunchTrace {
    pub fn start() -> Self {
        Self(LaunchedKernels::new())
    }
}

impl Trace for LaunchTrace {
    /// The next collection opens first, so that no key is lost.
    fn take(&mut self) -> Vec<Key> {
        let ended = std::mem::replace(&mut self.0, LaunchedKernels::new());
        ended.finish().into_iter().map(Key::from).collect()
    }
}

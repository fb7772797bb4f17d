//! CubeCL's hooks on launches and compilations.

use cubecl_ir::pliron::context::{CONTEXT_REGISTRATIONS, ContextRegistration};
use cubecl_ir::pliron::linkme;
use cubecl_server::launched::LaunchedKernels;
use cubecl_server::logging::{LaunchObservation, LaunchObserver};
use frozen_kernels_bundle::Key;
use frozen_kernels_link::adapter::Trace;
use std::sync::{Arc, OnceLock};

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

static COMPILING: OnceLock<Box<dyn Fn() + Send + Sync>> = OnceLock::new();

/// CubeCL makes a context of `pliron` for each kernel that it compiles, and `pliron` then calls this.
#[linkme::distributed_slice(CONTEXT_REGISTRATIONS)]
#[linkme(crate = linkme)]
static AT_NEW_CONTEXT: ContextRegistration = |_| {
    if let Some(compiling) = COMPILING.get() {
        compiling();
    }
};

/// Calls `compiling` at the start of every compilation from now on, and at each thread's first launch.
pub fn observe_compiling(compiling: Box<dyn Fn() + Send + Sync>) {
    COMPILING.get_or_init(|| compiling);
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

//! Those who have asked to hear of every launch, miss and tuning: a profile, and the program.

use crate::adapter::Cubecl;
use crate::profile::Profiler;
use crate::report::Events;
use frozen_kernels_bundle::Key;
use std::sync::Arc;

pub struct Observers {
    pub profiler: Option<Arc<Profiler>>,
    pub events: Option<Events>,
}

impl Observers {
    pub fn are_present(&self) -> bool {
        self.profiler.is_some() || self.events.is_some()
    }

    /// Called on the launching thread, with the keys that were launched since the last call.
    pub fn launched(&self, keys: &[Key], cubecl: &dyn Cubecl) {
        let is_benchmark = cubecl.is_benchmarking();
        if let Some(profiler) = &self.profiler {
            profiler.launched(keys, is_benchmark);
        }
        if let Some(events) = &self.events {
            events.launched(keys, is_benchmark == Some(true));
        }
    }
}

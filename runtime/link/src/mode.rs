//! What this process runs for.

use frozen_kernels_host::session::{Recording, Request};

#[derive(Debug, Clone)]
pub enum Mode {
    Production(OnMiss),
    /// As in production, while `freeze-kernels run` or `check` looks on.
    Observed(OnMiss),
    Recording(Recording),
}

/// What follows when no bundle holds a kernel.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OnMiss {
    FallBack,
    Stop,
}

impl Mode {
    pub fn new(request: Option<Request>, strict: bool) -> Self {
        let on_miss = if strict { OnMiss::Stop } else { OnMiss::FallBack };
        match request {
            None => Self::Production(on_miss),
            Some(Request::Observe) => Self::Observed(on_miss),
            Some(Request::Record(recording)) => Self::Recording(recording),
        }
    }

    /// Whether nobody has asked for more than a quick start.
    pub fn is_plain(&self) -> bool {
        matches!(self, Self::Production(OnMiss::FallBack))
    }

    pub fn is_strict(&self) -> bool {
        matches!(self, Self::Production(OnMiss::Stop) | Self::Observed(OnMiss::Stop))
    }
}

//! What the runtime and the tool tell each other.

pub mod event;
mod origin;
pub mod report;
pub mod session;

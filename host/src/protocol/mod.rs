//! What the runtime and the tool tell each other.

mod origin;
pub mod report;
pub mod session;

//! What the runtime and the tool tell each other.

pub mod event;
#[doc(hidden)]
pub mod in_place;
mod origin;
pub mod report;
pub mod session;

//! What the runtime and the tool tell each other.

#[warn(missing_docs)]
pub mod event;
pub mod in_place;
mod origin;
#[warn(missing_docs)]
pub mod report;
pub mod session;

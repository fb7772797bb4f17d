//! What the link phase needs of the operating system.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
pub mod memory;
pub mod process;
pub(crate) mod scribe;
mod sync;
pub mod threads;
pub mod warn;

pub use sync::{contained, lock};

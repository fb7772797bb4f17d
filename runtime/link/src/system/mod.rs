//! What the link phase needs of the operating system.

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
pub mod access;
pub(crate) mod environment;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
pub mod memory;
pub mod process;
mod sync;
pub(crate) mod temporary;
pub mod threads;
pub mod warn;
pub(crate) mod write_queue;

pub use sync::{contained, lock};

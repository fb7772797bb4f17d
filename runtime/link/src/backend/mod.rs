//! What is particular to a back end. No code outside these folders asks which one it has.

pub mod cuda;
mod interface;
pub mod vulkan;

pub use interface::{Backend, Codec, Compiled, Measured, Setting, Table};

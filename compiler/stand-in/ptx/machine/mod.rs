//! The state that instructions work on.

mod memory;
mod registers;
mod trap;

pub use memory::{Footprint, Global, Memory, Pointers, Site, Span, Use, Write, window};
pub use registers::{Bits, LANES, Lane, Lanes, Mask, Registers, Slot, each_lane, lanes};
pub use trap::Trap;

/// One instruction, or part of one, for the active threads of a warp.
pub type Op = Box<dyn Fn(&mut Registers, &mut Memory) -> Result<(), Trap> + Send + Sync>;

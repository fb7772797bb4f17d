//! Learning which bytes of a value some code reads, on x86-64. Only a freeze does this.
//!
//! [`detour`] gives us a turn before that code runs. [`watched`] moves the value onto a page that
//! cannot be read, and notes each fault.

pub mod detour;
mod operand;
mod signals;
pub mod watched;

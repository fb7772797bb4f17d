//! Ranges: the values that placeholders take, and which of them to try.

mod axis;
mod draw;
mod search;
mod space;
mod values;

pub use axis::Vary;
pub(crate) use draw::Dice;
pub(crate) use search::{Search, to_check};
pub(crate) use space::{Point, Space};
pub use values::Values;

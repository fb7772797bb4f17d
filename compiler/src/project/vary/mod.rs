//! Ranges: the values that placeholders take.

mod axis;
mod draw;
mod space;
mod values;

pub use axis::Vary;
pub use draw::Dice;
pub use space::{Point, Space};
pub use values::Values;

//! What the tool tells the stand-in, and what the stand-in answers. Both compile these files.

mod journal;
mod settings;

pub use journal::{Counts, Event, KernelFault, SkipReason, UncomputedRead};
pub use settings::{CardSettings, Factors, Settings};

//! Reporting: to the program, to the operator's file, and to the `freeze-kernels` that runs us.

mod file;
mod reporter;
mod tally;
mod tool;

pub use reporter::Reporter;
pub use tally::Tally;
pub use tool::Tool;

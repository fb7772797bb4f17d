//! What a file can be beyond: a format version, and a limit.

/// The format version that this release writes.
pub const FORMAT_VERSION: u32 = 1;

/// An upper bound on a count or a size.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Limit {
    /// What is counted.
    pub what: &'static str,
    /// The largest value allowed.
    pub max: u64,
}

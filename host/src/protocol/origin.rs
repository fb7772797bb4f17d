use serde::{Deserialize, Serialize};

/// Where a kernel came from. Later variants cost more.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    Bundle,
    Disk,
    Jit,
}

//! The version of a driver, which bounds the code that it loads.

use serde::{Deserialize, Serialize};
use std::{fmt, str::FromStr};

/// Text that is not the version or architecture that was expected.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not {expected}")]
pub struct ParseError {
    text: String,
    expected: &'static str,
}

impl ParseError {
    pub(crate) fn new(text: &str, expected: &'static str) -> Self {
        Self { text: text.into(), expected }
    }
}

/// Stores a type as the text that it displays and parses.
macro_rules! as_text {
    ($($name:ident),*) => {$(
        impl From<$name> for String {
            fn from(value: $name) -> Self {
                value.to_string()
            }
        }

        impl TryFrom<String> for $name {
            type Error = ParseError;

            fn try_from(text: String) -> Result<Self, ParseError> {
                text.parse()
            }
        }
    )*};
}
pub(crate) use as_text;
as_text!(DriverVersion);

pub(crate) fn dotted<const N: usize>(text: &str) -> Option<[u16; N]> {
    let numbers: Result<Vec<_>, _> = text.trim().split('.').map(str::parse).collect();
    numbers.ok()?.try_into().ok()
}

/// The version of the API that a driver supports, such as `12.4` for CUDA.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct DriverVersion(pub(crate) u16, pub(crate) u16);

impl DriverVersion {
    /// The version `major.minor`.
    pub const fn new(major: u16, minor: u16) -> Self {
        Self(major, minor)
    }
}

impl FromStr for DriverVersion {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        match dotted(text).or(dotted(text).map(|[major]| [major, 0])) {
            Some([major @ 10..100, minor @ 0..100]) => Ok(Self(major, minor)),
            _ => Err(ParseError::new(text, "a CUDA version such as 12.4 (nvidia-smi shows it)")),
        }
    }
}

impl fmt::Display for DriverVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}.{}", self.0, self.1))
    }
}

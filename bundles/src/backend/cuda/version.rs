//! The version numbers of CUDA, and how they bound each other.

use crate::version::{DriverVersion, ParseError, as_text, dotted};
use serde::{Deserialize, Serialize};
use std::{fmt, str::FromStr};

as_text!(Arch, PtxasVersion);

/// A compute capability, such as `sm_86`. Also parses from `SM_86`, `sm86`, `8.6` and `sm_90a`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Arch(u32);

impl Arch {
    /// The capability `major.minor`.
    pub const fn new(major: u32, minor: u32) -> Self {
        Self(major * 10 + minor)
    }

    /// 86 for `sm_86`.
    pub const fn number(self) -> u32 {
        self.0
    }
}

impl FromStr for Arch {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let lower = text.trim().to_ascii_lowercase();
        let bare = lower.strip_prefix("sm").or(lower.strip_prefix("compute")).unwrap_or(&lower);
        let bare = bare.trim_start_matches(['_', '-', ' ']);
        let bare = bare.strip_suffix('a').unwrap_or(bare);
        let number = match dotted(bare) {
            Some([major, minor @ 0..10]) => Some(Self::new(major.into(), minor.into()).0),
            _ => bare.parse().ok(),
        };
        let arch = number.filter(|number| (10..1000).contains(number)).map(Self);
        arch.ok_or_else(|| ParseError::new(text, "an architecture such as sm_86"))
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("sm_{}", self.0))
    }
}

/// The first driver to load each PTX version, from the release notes of the PTX ISA.
const PTX_SINCE: [(DriverVersion, PtxVersion); 13] = {
    const fn row(major: u16, minor: u16, ptx: u16) -> (DriverVersion, PtxVersion) {
        (DriverVersion(major, minor), PtxVersion(ptx))
    }
    [
        row(11, 8, 78),
        row(12, 0, 80),
        row(12, 1, 81),
        row(12, 2, 82),
        row(12, 3, 83),
        row(12, 4, 84),
        row(12, 5, 85),
        row(12, 8, 87),
        row(12, 9, 88),
        row(13, 0, 90),
        row(13, 1, 91),
        row(13, 2, 92),
        row(13, 3, 93),
    ]
};

impl DriverVersion {
    /// From the number that `cuDriverGetVersion` gives: 12040 is 12.4.
    pub const fn from_code(code: u32) -> Self {
        Self((code / 1000) as u16, (code % 1000 / 10) as u16)
    }

    /// The inverse of [`Self::from_code`].
    pub const fn code(self) -> u32 {
        self.0 as u32 * 1000 + self.1 as u32 * 10
    }

    /// The newest PTX that this driver is known to load.
    pub fn newest_ptx(self) -> Option<PtxVersion> {
        PTX_SINCE.iter().rev().find(|(since, _)| *since <= self).map(|(_, ptx)| *ptx)
    }
}

/// A version of the PTX language: 87 is 8.7.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PtxVersion(pub u16);

impl PtxVersion {
    /// The operand of the first directive called `name` in `ptx`.
    pub fn directive<'a>(ptx: &'a [u8], name: &str) -> Option<&'a str> {
        let mut lines = ptx.split(|&byte| byte == b'\n');
        let operand = lines.find_map(|line| line.trim_ascii().strip_prefix(name.as_bytes()))?;
        str::from_utf8(operand).ok()?.split([' ', '\t', ',']).find(|word| !word.is_empty())
    }

    /// The version that `ptx` declares.
    pub fn of(ptx: &[u8]) -> Option<Self> {
        let [major, minor] = dotted(Self::directive(ptx, ".version")?)?;
        Some(Self(major.checked_mul(10)?.checked_add(minor)?))
    }

    /// `ptx` with this version in place of the one that it declares.
    pub fn declared_in(self, ptx: &[u8]) -> Vec<u8> {
        let Some(declared) = Self::of(ptx) else { return ptx.to_vec() };
        let directive = |version| format!(".version {version}");
        String::from_utf8_lossy(ptx).replacen(&directive(declared), &directive(self), 1).into()
    }

    /// The oldest driver that loads this version, if it is a known one.
    pub fn oldest_driver(self) -> Option<DriverVersion> {
        PTX_SINCE.iter().find(|(_, ptx)| *ptx >= self).map(|(since, _)| *since)
    }
}

impl fmt::Display for PtxVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.0 / 10, self.0 % 10)
    }
}

/// A release of `ptxas`, such as `12.9.86`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct PtxasVersion([u16; 3]);

impl PtxasVersion {
    /// The toolkit release that it belongs to.
    pub fn release(self) -> DriverVersion {
        DriverVersion(self.0[0], self.0[1])
    }

    /// The oldest driver that loads its cubins: the first of the same major version.
    pub fn oldest_driver(self) -> DriverVersion {
        DriverVersion(self.0[0], 0)
    }
}

impl FromStr for PtxasVersion {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        dotted(text).map(Self).ok_or_else(|| ParseError::new(text, "a version such as 12.9.86"))
    }
}

impl fmt::Display for PtxasVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [major, minor, patch] = self.0;
        write!(f, "{major}.{minor}.{patch}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn architectures_parse_as_people_type_them() {
        for text in ["sm_86", "SM_86", "sm86", "8.6", " 86 ", "sm-86", "compute_86"] {
            assert_eq!(text.parse(), Ok(Arch::new(8, 6)), "{text}");
        }
        assert_eq!("sm_120a".parse(), Ok(Arch::new(12, 0)));
        for text in ["", "a10", "8.60", "4090", "8"] {
            assert!(text.parse::<Arch>().is_err(), "{text}");
        }
    }

    #[test]
    fn ptx_and_driver_versions_bound_each_other() {
        let driver = |text: &str| text.parse::<DriverVersion>().unwrap();
        assert_eq!(driver("12.6").newest_ptx(), Some(PtxVersion(85)));
        assert_eq!(DriverVersion::from_code(driver("13").code()), driver("13.0"));
        assert_eq!(PtxVersion::of(b"// x\n.version 8.6\n"), Some(PtxVersion(86)));
        assert_eq!(PtxVersion(86).oldest_driver(), Some(driver("12.8")));
        assert!("550".parse::<DriverVersion>().is_err());
    }
}

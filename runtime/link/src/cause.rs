//! Why a source supplies nothing.

use crate::system::warn;
use frozen_kernels_bundle::Error;
use frozen_kernels_host::report::Reason;
use std::io::ErrorKind;

/// Kernels that miss for one cause share the text.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Cause {
    pub reason: Reason,
    pub detail: String,
}

impl Cause {
    pub fn damaged(label: &str, error: &Error) -> Self {
        // Where the damage lies is left to `verify`, so that one file gives one warning.
        let detail = match error {
            Error::Version(_) => format!("{label} is not used: {error}. Update frozen-kernels"),
            Error::LfsPointer | Error::Changed => format!("{label} is not used: {error}"),
            Error::Stripped => format!("{label}: {error}"),
            Error::Io(cause) if cause.kind() == ErrorKind::PermissionDenied => {
                format!("{label} cannot be read: {error}. Check its permissions")
            }
            Error::Io(cause) if cause.raw_os_error() == Some(libc::EMFILE) => {
                format!("{label} cannot be read: {error}. Raise the limit of `ulimit -n`")
            }
            Error::Io(_) => format!("{label} cannot be read: {error}. Check its file system"),
            _ => format!(
                "{label} is damaged. Copy or freeze it again; `freeze-kernels verify` shows where"
            ),
        };
        let is_unreadable = matches!(error, Error::Io(_));
        Self { reason: if is_unreadable { Reason::Unreadable } else { Reason::Damaged }, detail }
    }

    pub fn warn(&self) {
        warn::of_miss(&self.detail, || format!("{}: {}", self.reason, self.detail));
    }
}

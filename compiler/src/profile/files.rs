//! Reading and changing profiles, with errors that name the file.

use crate::Error;
use frozen_kernels_bundle::profile::Profile;
use frozen_kernels_host::profile_file;
use std::path::{Path, PathBuf};

/// Reads several profiles as one. Where they differ, a later one's winner stands.
pub fn read_all(paths: &[PathBuf]) -> Result<Profile, Error> {
    let mut all = Profile::default();
    for path in paths {
        all.merge(profile_file::read(path).map_err(error_in(path))?);
    }
    Ok(all)
}

pub fn update(path: &Path, change: impl FnOnce(&mut Profile)) -> Result<Profile, Error> {
    profile_file::update(path, change).map_err(error_in(path))
}

fn error_in(path: &Path) -> impl FnOnce(profile_file::Error) -> Error {
    move |error| Error::unfit(path, format!(": {error}"))
}

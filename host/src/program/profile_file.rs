//! A profile's file, which any number of processes read and add to.

use crate::system::lock::Lock;
use crate::system::shared_file::{Durability, Turn};
use crate::system::size_limit::explained;
use frozen_kernels_bundle::profile::{MAX_BYTES, Mistake, Profile};
use std::fs;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::time::Duration;

const MAX_LOCK_WAIT: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Mistake(#[from] Mistake),
    #[error("it is no plain file. Name a file")]
    NotAFile,
    #[error("a profile is at most {} MiB. Keep one for each card", MAX_BYTES >> 20)]
    TooLarge,
    #[error("it is not UTF-8 text. Name a profile, or save it as UTF-8")]
    NotText,
    #[error("another process holds the lock on its folder. Try again once that has ended")]
    Busy,
    #[error("{0}. Check its path")]
    Read(io::Error),
    #[error("{}. It is replaced by a rename, so put it in a folder that can be written", explained(.0))]
    Write(io::Error),
}

pub fn read(path: &Path) -> Result<Profile, Error> {
    let file = fs::metadata(path).map_err(Error::Read)?;
    if !file.is_file() {
        return Err(Error::NotAFile);
    }
    if file.len() > MAX_BYTES {
        return Err(Error::TooLarge);
    }
    let text = String::from_utf8(fs::read(path).map_err(Error::Read)?);
    Ok(text.map_err(|_| Error::NotText)?.parse()?)
}

/// Changes the profile, or makes it. A file that cannot be read as one is left alone.
pub fn update(path: &Path, change: impl FnOnce(&mut Profile)) -> Result<Profile, Error> {
    path.parent().map_or(Ok(()), fs::create_dir_all).map_err(Error::Write)?;
    let turn = Turn::take(path, MAX_LOCK_WAIT).map_err(Error::Write)?;
    if turn.lock == Lock::Busy {
        return Err(Error::Busy);
    }
    let earlier = match read(path) {
        Err(Error::Read(error)) if error.kind() == ErrorKind::NotFound => None,
        read => Some(read?),
    };
    let mut profile = earlier.clone().unwrap_or_default();
    change(&mut profile);
    if earlier.as_ref() != Some(&profile) {
        let text = profile.to_string();
        if text.len() as u64 > MAX_BYTES {
            return Err(Error::TooLarge);
        }
        turn.replace(&text, Durability::Synced).map_err(Error::Write)?;
    }
    Ok(profile)
}

//! Target files: one card, described in TOML.

use crate::Error;
use crate::toml_file::{TomlFile, Word};
use serde::Deserialize;
use std::path::Path;
use toml::Spanned;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fields {
    pub name: Spanned<String>,
    pub arch: Spanned<Word>,
    pub sms: Spanned<u32>,
    pub memory_mib: Option<u32>,
    pub l2_cache: Option<u32>,
    pub shared_memory: Option<u32>,
    pub oldest_driver: Option<Spanned<Word>>,
}

/// A file whose name and number of SMs are sound. The rest is for its back end to read.
pub struct Described {
    pub file: TomlFile,
    pub fields: Fields,
}

pub fn read(path: &Path) -> Result<Described, Error> {
    let file = TomlFile::read(path)?;
    let fields: Fields = file.parse()?;
    let Fields { name, sms, .. } = &fields;
    if !(1..=200).contains(&name.get_ref().len()) || name.get_ref().contains(char::is_control) {
        return Err(file.mistake(name.span(), "the name must be one line of at most 200 bytes"));
    }
    if !(1..=4096).contains(sms.get_ref()) {
        return Err(file.mistake(sms.span(), "the number of SMs must be between 1 and 4096"));
    }
    Ok(Described { file, fields })
}

/// The card that the user has chosen for a target file.
pub fn attached_at<T>(cards: &[T], ordinal: u16) -> Result<&T, Error> {
    let missing = || format!("there is no card {ordinal}; {} are attached", cards.len());
    cards.get(usize::from(ordinal)).ok_or_else(|| Error::Usage(missing()))
}

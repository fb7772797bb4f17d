//! Target files: one card, described in TOML.

use super::cards::{CardSpec, Simulated};
use super::catalog::{CATALOG, DEFAULT_MEMORY_MIB};
use crate::Error;
use crate::toml_file::{TomlFile, Word};
use frozen_kernels_bundle::cuda::{Card, DriverVersion};
use frozen_kernels_host::probe::cuda::Attached;
use serde::Deserialize;
use std::path::Path;
use toml::Spanned;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Fields {
    name: Spanned<String>,
    arch: Spanned<Word>,
    sms: Spanned<u32>,
    memory_mib: Option<u32>,
    l2_cache: Option<u32>,
    shared_memory: Option<u32>,
    oldest_driver: Option<Spanned<Word>>,
}

pub(crate) fn read(path: &Path) -> Result<Simulated, Error> {
    let file = TomlFile::read(path)?;
    let Fields { name, arch: arch_word, sms, memory_mib, l2_cache, shared_memory, oldest_driver } =
        file.parse()?;
    let arch = file.value(&arch_word, str::parse)?;
    if !(1..=200).contains(&name.get_ref().len()) || name.get_ref().contains(char::is_control) {
        return Err(file.mistake(name.span(), "the name must be one line of at most 200 bytes"));
    }
    if !(1..=4096).contains(sms.get_ref()) {
        return Err(file.mistake(sms.span(), "the number of SMs must be between 1 and 4096"));
    }
    let known = CATALOG.architecture(arch);
    let needs = |key| {
        file.mistake(
            arch_word.span(),
            format!("{arch} is not built in, so the file must also give `{key}`"),
        )
    };
    let oldest_driver = oldest_driver.map(|word| file.value(&word, str::parse)).transpose()?;
    let card = CardSpec {
        name: name.into_inner(),
        arch,
        sms: sms.into_inner(),
        memory_mib: memory_mib.map_or(DEFAULT_MEMORY_MIB, u64::from),
        l2_cache,
        shared_memory: shared_memory
            .or(known.map(|k| k.shared_memory))
            .ok_or_else(|| needs("shared_memory"))?,
        oldest_driver: oldest_driver
            .or(known.map(|k| k.oldest_driver))
            .ok_or_else(|| needs("oldest_driver"))?,
    };
    let name = format!("cuda-{}", frozen_kernels_bundle::slug(&card.name));
    Ok(Simulated { name, cards: vec![card], is_architecture: false })
}

impl CardSpec {
    /// An attached card. Serialised as TOML, it is that card's target file.
    pub fn attached(attached: &Attached, driver: DriverVersion) -> Self {
        let Attached { arch, card, shared_memory } = attached.clone();
        let Card { name, sm_count: sms, memory, l2_cache } = card;
        let memory_mib = memory.map_or(DEFAULT_MEMORY_MIB, |bytes| bytes >> 20);
        let l2_cache = l2_cache.filter(|&bytes| bytes > 0);
        let oldest_driver = CATALOG.architecture(arch).map_or(driver, |known| known.oldest_driver);
        Self { name, arch, sms, memory_mib, l2_cache, shared_memory, oldest_driver }
    }
}

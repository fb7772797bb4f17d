//! Target files for NVIDIA's cards.

use crate::Error;
use crate::backend::interface::TargetFile;
use crate::backend::target_file::{Described, Fields, attached_at};
use freeze_kernels_stand_in::cards::DEFAULT_MEMORY_MIB;
use freeze_kernels_stand_in::cuda::cards::{CardSpec, Cards};
use freeze_kernels_stand_in::cuda::catalog::CATALOG;
use frozen_kernels_bundle::DriverVersion;
use frozen_kernels_bundle::cuda::Card;
use frozen_kernels_host::probe::cuda::{Attached, Driver};

pub fn cards_of(described: &Described) -> Result<Cards, Error> {
    let Described { file, fields } = described;
    let Fields { name, arch: arch_word, sms, memory_mib, l2_cache, shared_memory, oldest_driver } =
        fields;
    let arch = file.value(arch_word, str::parse)?;
    let known = CATALOG.architecture(arch);
    let needs = |key| {
        file.mistake(
            arch_word.span(),
            format!("{arch} is not built in, so the file must also give `{key}`"),
        )
    };
    let oldest_driver =
        oldest_driver.as_ref().map(|word| file.value(word, str::parse)).transpose()?;
    let card = CardSpec {
        name: name.get_ref().clone(),
        arch,
        sms: *sms.get_ref(),
        memory_mib: memory_mib.map_or(DEFAULT_MEMORY_MIB, u64::from),
        l2_cache: *l2_cache,
        shared_memory: shared_memory
            .or(known.map(|k| k.shared_memory))
            .ok_or_else(|| needs("shared_memory"))?,
        oldest_driver: oldest_driver
            .or(known.map(|k| k.oldest_driver))
            .ok_or_else(|| needs("oldest_driver"))?,
    };
    let name = format!("cuda-{}", frozen_kernels_bundle::slug(&card.name));
    Ok(Cards { name, cards: vec![card], is_architecture: false, driver: None })
}

/// The target file of an attached card. `None` if there is none at all.
pub fn of_attached(ordinal: u16) -> Option<Result<TargetFile, Error>> {
    let driver = Driver::get().filter(|driver| driver.init())?;
    let cards = driver.cards().filter(|cards| !cards.is_empty())?;
    let version = driver.version()?;
    let card = attached_at(&cards, ordinal);
    Some(card.map(|card| describe(driver, version, card.clone(), ordinal)))
}

fn describe(driver: &Driver, version: DriverVersion, card: Attached, ordinal: u16) -> TargetFile {
    let Attached { arch, card: Card { name, sm_count: sms, memory, l2_cache, .. }, shared_memory } =
        card;
    let memory_mib = memory.map_or(DEFAULT_MEMORY_MIB, |bytes| bytes >> 20);
    let l2_cache = l2_cache.filter(|&bytes| bytes > 0);
    let oldest_driver = CATALOG.architecture(arch).map_or(version, |known| known.oldest_driver);
    let card = CardSpec { name, arch, sms, memory_mib, l2_cache, shared_memory, oldest_driver };

    let unusual = driver.unusual_attributes(ordinal.into()).into_iter();
    let warnings = unusual.map(|(attribute, expected, found)| {
        format!(
            "device attribute {attribute} is {found:?} here and {expected} on the stand-in. Freeze for \
             this card with --target cuda"
        )
    });
    TargetFile::of(&card, warnings.collect())
}

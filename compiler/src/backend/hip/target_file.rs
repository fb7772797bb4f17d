//! Target files for AMD's cards. Their `arch` may end in the card's modes.

use crate::Error;
use crate::backend::interface::TargetFile;
use crate::backend::target_file::{Described, Fields};
use freeze_kernels_stand_in::cards::DEFAULT_MEMORY_MIB;
use freeze_kernels_stand_in::hip::cards::{CardSpec, Cards};
use frozen_kernels_bundle::hip::{Arch, Device};
use frozen_kernels_bundle::slug;
use serde::Serialize;

/// Whether the file is about one of AMD's cards.
pub fn is_ours(Described { file, fields }: &Described) -> bool {
    file.word(&fields.arch).trim().to_ascii_lowercase().starts_with("gfx")
}

pub fn cards_of(Described { file, fields }: &Described) -> Result<Cards, Error> {
    let Fields { name, arch: word, sms, memory_mib, l2_cache, shared_memory, oldest_driver } =
        fields;
    if l2_cache.is_some() || shared_memory.is_some() || oldest_driver.is_some() {
        let why =
            "one of AMD's cards has only `name`, `arch`, `sms` and `memory_mib`. Remove the rest";
        return Err(file.mistake(word.span(), why));
    }
    let (arch, modes) = file.value(word, architecture)?;
    let (name, memory_mib) =
        (name.get_ref().clone(), memory_mib.map_or(DEFAULT_MEMORY_MIB, u64::from));
    let card = CardSpec { name, arch, modes, sms: *sms.get_ref(), memory_mib };
    let name = format!("hip-{}", slug(&card.name));
    Ok(Cards { name, cards: vec![card], is_architecture: false, driver: None })
}

fn architecture(text: &str) -> Result<(Arch, &'static str), String> {
    let (arch, typed) = Arch::with_modes(text.trim()).map_err(|error| error.to_string())?;
    if arch.elf_machine().is_none() {
        return Err(format!("{arch} is not built in. Freeze on the card, with --target hip"));
    }
    let is_meant = |modes: &&&str| typed.is_empty() || modes.eq_ignore_ascii_case(typed);
    let modes = arch.modes().iter().find(is_meant);
    Ok((arch, modes.ok_or(format!("{arch} has no such modes. Write {arch}{}", arch.modes()[0]))?))
}

/// The target file of an attached card.
pub fn of_attached(device: &Device) -> TargetFile {
    #[derive(Serialize)]
    struct File<'a> {
        name: &'a str,
        arch: String,
        sms: u32,
        memory_mib: Option<u64>,
    }
    let (card, arch) = (&device.card, device.target_id());
    let memory_mib = card.memory.map(|bytes| bytes >> 20);
    TargetFile::of(&File { name: &card.name, arch, sms: card.sm_count, memory_mib }, Vec::new())
}

//! The driver calls that older drivers lack.

use frozen_kernels_bundle::DriverVersion;
use object::Endianness;
use object::elf::{FileHeader64, SHT_DYNSYM};
use object::read::elf::FileHeader;
use std::collections::BTreeMap;
use std::sync::LazyLock;

static SINCE: LazyLock<BTreeMap<String, DriverVersion>> = LazyLock::new(|| {
    let table: BTreeMap<DriverVersion, String> =
        toml::from_str(include_str!("calls.toml")).expect("the table is valid");
    let calls = table.iter().flat_map(|(&since, names)| {
        names.split_whitespace().map(move |name| (name.to_owned(), since))
    });
    calls.collect()
});

/// The first driver that has the call with this name, unless every driver has it.
pub fn since(name: &str) -> Option<DriverVersion> {
    SINCE.get(name).copied()
}

/// `library` without the calls that came after `driver`: a lookup by their names finds nothing.
pub fn without_those_after(driver: DriverVersion, library: &[u8]) -> Vec<u8> {
    let mut older = library.to_vec();
    for name in exported_names(library).expect("the build script made an ELF library") {
        let call = str::from_utf8(name).ok().and_then(since);
        if call.is_some_and(|since| since > driver) {
            older[name.as_ptr().addr() - library.as_ptr().addr()] = b'_';
        }
    }
    older
}

fn exported_names(library: &[u8]) -> object::Result<Vec<&[u8]>> {
    let header = FileHeader64::<Endianness>::parse(library)?;
    let endian = header.endian()?;
    let symbols = header.sections(endian, library)?.symbols(endian, library, SHT_DYNSYM)?;
    symbols.iter().map(|symbol| symbols.symbol_name(endian, symbol)).collect()
}

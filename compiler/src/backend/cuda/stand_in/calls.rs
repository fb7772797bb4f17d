//! The driver calls that older drivers lack.

use frozen_kernels_bundle::cuda::DriverVersion;
use object::Endianness;
use object::elf::{FileHeader64, SHT_DYNSYM};
use object::read::elf::FileHeader;
use std::collections::BTreeMap;
use std::sync::LazyLock;

/// cudarc picks this call when it builds for CUDA 13, as it does where there is no `nvcc`.
const TIMING: &str = "cuEventElapsedTime_v2";

static SINCE: LazyLock<BTreeMap<String, DriverVersion>> = LazyLock::new(|| {
    let table: BTreeMap<DriverVersion, String> =
        toml::from_str(include_str!("calls.toml")).expect("the table is valid");
    let calls = table.iter().flat_map(|(&since, names)| {
        names.split_whitespace().map(move |name| (name.to_owned(), since))
    });
    calls.collect()
});

/// A call that not every driver has. Newer ones sort last.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct RecentCall {
    pub since: DriverVersion,
    pub name: &'static str,
}

impl RecentCall {
    pub fn named(name: &str) -> Option<Self> {
        SINCE.get_key_value(name).map(|(name, &since)| Self { since, name })
    }
}

/// Follows the program as the subject of a sentence.
impl std::fmt::Display for RecentCall {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { since, name } = *self;
        write!(f, "calls {name}, so it needs a driver for CUDA {since} or later, frozen or not")?;
        match name {
            TIMING => write!(f, ". Build it with CUDARC_CUDA_VERSION=12080 to run on older ones"),
            _ => write!(f, ". To run on older ones, build it without that call"),
        }
    }
}

/// `library` without the calls that came after `driver`: a lookup by their names finds nothing.
pub fn without_those_after(driver: DriverVersion, library: &[u8]) -> Vec<u8> {
    let mut older = library.to_vec();
    for name in exported_names(library).expect("the build script made an ELF library") {
        let call = str::from_utf8(name).ok().and_then(RecentCall::named);
        if call.is_some_and(|call| call.since > driver) {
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

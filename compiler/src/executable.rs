//! An executable's identity, read without running it.

use crate::Error;
use frozen_kernels_bundle::{BuildId, Key, Manifest, Mismatch};
use frozen_kernels_host::embedded;
use object::elf::{FileHeader64, NT_GNU_BUILD_ID};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader};
use object::{Endianness, ReadCache};
use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::SystemTime;
use xxhash_rust::xxh3::Xxh3;

/// The sections with a program's code and constants. Neither `strip` nor `patchelf` changes them.
const CODE_SECTIONS: [&str; 4] = [".text", ".rodata", ".data.rel.ro", ".data"];

/// What tells one build of an executable or library from another.
pub struct Build {
    pub id: BuildId,
    pub code: Option<Key>,
}

impl Build {
    pub fn of(program: &Path) -> Result<Self, Error> {
        Ok(Self { id: build_id_of(program)?, code: code_of(&locate(program)?) })
    }

    /// Checks that a bundle was frozen from this build.
    pub fn check(&self, manifest: &Manifest) -> Result<(), Mismatch> {
        manifest.check_build(&self.id).and(manifest.check_code(self.code))
    }
}

/// A hash of the code and constants of an ELF file. `None` if it has no table of sections.
pub fn code_of(file: &Path) -> Option<Key> {
    // A program can have hundreds of megabytes, and a command asks several times.
    static KNOWN: Mutex<BTreeMap<(u64, u64, SystemTime), Option<Key>>> =
        Mutex::new(BTreeMap::new());
    let metadata = file.metadata().ok()?;
    let version = (metadata.dev(), metadata.ino(), metadata.modified().ok()?);
    *KNOWN.lock().unwrap().entry(version).or_insert_with(|| hash_code(file))
}

fn hash_code(file: &Path) -> Option<Key> {
    let bytes = embedded::unmarked(file).ok()?;
    let header = FileHeader64::<Endianness>::parse(&*bytes).ok()?;
    let endian = header.endian().ok()?;
    let (sections, mut hash) = (header.sections(endian, &*bytes).ok()?, Xxh3::new());
    for name in CODE_SECTIONS {
        if let Some((_, section)) = sections.section_by_name(endian, name.as_bytes()) {
            hash.update(section.data(endian, &*bytes).ok()?);
        }
    }
    (!sections.is_empty()).then(|| hash.digest128().into())
}

/// The file that `program` names: itself if it exists, else as a shell would find it.
pub fn locate(program: &Path) -> Result<PathBuf, Error> {
    let found = if program.exists() { Ok(program.to_owned()) } else { which::which(program) };
    std::fs::canonicalize(found.as_deref().unwrap_or(program)).map_err(Error::io("find", program))
}

/// The build id of an ELF executable or library. Like CubeCL, it reads the loaded segments, which
/// outlast any stripping.
pub fn build_id_of(program: &Path) -> Result<BuildId, Error> {
    let path = locate(program)?;
    let data = &ReadCache::new(std::fs::File::open(&path).map_err(Error::io("read", &path))?);
    let read = || {
        let header = FileHeader64::<Endianness>::parse(data).ok()?;
        let endian = header.endian().ok()?;
        let segments = header.program_headers(endian, data).ok()?.iter();
        let mut notes =
            segments.filter_map(|segment| segment.notes(endian, data).ok()?).flatten().flatten();
        let note =
            notes.find(|note| note.name() == b"GNU" && note.n_type(endian) == NT_GNU_BUILD_ID)?;
        Some(BuildId::new(note.desc()))
    };
    let problem = " has no build id. Name the executable or library itself, linked with \
                   RUSTFLAGS=\"-C link-arg=-Wl,--build-id\"";
    read().ok_or_else(|| Error::unfit(&path, problem))
}

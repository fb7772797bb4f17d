//! An executable's identity, read without running it.

use crate::Error;
use frozen_kernels_bundle::BuildId;
use object::elf::{FileHeader64, NT_GNU_BUILD_ID};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{Endianness, ReadCache};
use std::path::{Path, PathBuf};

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
    read().ok_or(Error::NoBuildId(path))
}

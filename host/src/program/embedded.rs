//! Bundles inside an executable or library.
//!
//! ```text
//! the program    with its mark: magic[16] start:u64 index_start:u64 index_len:u64 key[16]
//! files          from `start` on, one after another, as they would lie in a folder of bundles
//! index          JSON: each file's path in that folder, and its range
//! ```
//!
//! The mark is a static of the runtime, which the tool fills in. It outlasts `strip`, which drops
//! all the rest, so that loss is noticed. `key` is the index's hash.

use crate::system::shared_file;
use frozen_kernels_bundle::{Bundle, Digest, EXTENSION, Error, Key};
use memmap2::{MmapMut, MmapOptions};
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::{Deref, Range};
use std::path::{Path, PathBuf};
use std::sync::Arc;

const MAGIC: [u8; 16] = *b"\xf5\x9cFKB\x01mark\xe2\x7b\x0d\xa6\x51\xc8";
const FIELDS_LEN: usize = 40;
const MAX_INDEX: u64 = 1 << 20;

#[repr(C)]
struct Place {
    magic: [u8; 16],
    fields: [u8; FIELDS_LEN],
}

static PLACE: Place = Place { magic: MAGIC, fields: [0; FIELDS_LEN] };

/// Says where in its file a program's additions are.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Mark {
    /// The program's own length.
    start: u64,
    index: Range<u64>,
    key: Key,
}

impl Mark {
    /// That of the program or library that holds this code, if anything was embedded in it.
    pub fn own() -> Option<Self> {
        // SAFETY: it is a static. The read is volatile because the file is changed after linking.
        Self::parse(&unsafe { std::ptr::read_volatile(&raw const PLACE) }.fields)
    }

    fn parse(fields: &[u8; FIELDS_LEN]) -> Option<Self> {
        let (numbers, key) = fields.split_last_chunk()?;
        let [start, index, len] = [0, 1, 2].map(|n| u64::from_le_bytes(numbers.as_chunks().0[n]));
        let key = u128::from_le_bytes(*key).into();
        (start > 0).then_some(Self { start, index: index..index.saturating_add(len), key })
    }

    fn to_bytes(&self) -> Vec<u8> {
        let numbers = [self.start, self.index.start, self.index.end - self.index.start];
        [numbers.map(u64::to_le_bytes).as_flattened(), &u128::from(self.key).to_le_bytes()].concat()
    }
}

fn key_of(index: &[u8]) -> Key {
    Key::of(&Digest::of(&[index]))
}

/// The place of the mark's fields, which are all that embedding changes within the program itself.
fn mark_fields_in(bytes: &[u8]) -> Option<Range<usize>> {
    // Reversed, so that a program that can search does not hold the magic twice.
    const REVERSED: [u8; 16] = u128::from_le_bytes(MAGIC).to_be_bytes();
    let magic = u128::from_be_bytes(std::hint::black_box(REVERSED)).to_le_bytes();
    let start = memchr::memmem::find(bytes, &magic)? + magic.len();
    Some(start..start + FIELDS_LEN).filter(|fields| fields.end <= bytes.len())
}

/// A private view of a program's file. It can have hundreds of megabytes, of which few are read.
fn map(path: &Path) -> io::Result<MmapMut> {
    // SAFETY: we and Cargo replace a program with a new file, and never write into the old one.
    unsafe { MmapOptions::new().map_copy(&File::open(path)?) }
}

/// The bytes of a program, with its mark as the linker left it.
pub fn unmarked(path: &Path) -> io::Result<impl Deref<Target = [u8]> + use<>> {
    let mut bytes = map(path)?;
    if let Some(fields) = mark_fields_in(&bytes) {
        bytes[fields].fill(0);
    }
    Ok(bytes)
}

/// A program's file, with the place of its mark.
pub struct Carrier {
    bytes: MmapMut,
    fields_at: usize,
}

impl Carrier {
    /// `None` for a file that is no ELF, or whose runtime reads nothing that is embedded.
    pub fn read(path: &Path) -> io::Result<Option<Self>> {
        let mut start = [0; 4];
        if !path.is_file() || File::open(path)?.read(&mut start)? < 4 || start != *b"\x7fELF" {
            return Ok(None);
        }
        let bytes = map(path)?;
        Ok(mark_fields_in(&bytes).map(|fields| Self { bytes, fields_at: fields.start }))
    }

    pub fn mark(&self) -> Option<Mark> {
        Mark::parse(self.bytes[self.fields_at..].first_chunk()?)
    }

    /// Whether the file has been signed, stripped or otherwise changed since bundles were embedded.
    pub fn is_altered(&self) -> bool {
        let ends_with = |mark: &Mark| mark.index.end == self.bytes.len() as u64;
        self.mark().is_some_and(|mark| !(self.is_whole(&mark) && ends_with(&mark)))
    }

    /// How many bytes follow the embedded bundles, as an appended signature does.
    pub fn appended_bytes(&self) -> u64 {
        let mark = self.mark().filter(|mark| self.is_whole(mark));
        mark.map_or(0, |mark| self.bytes.len() as u64 - mark.index.end)
    }

    /// The program with `files` in place of what it held, and without what followed that.
    pub fn holding(self, files: &BTreeMap<String, Vec<u8>>) -> Vec<u8> {
        let (mut bytes, fields_at) = (self.bytes.to_vec(), self.fields_at);
        if let Some(mark) = self.mark().filter(|mark| self.is_whole(mark)) {
            bytes.truncate(mark.start as usize);
        }
        let start = bytes.len() as u64;
        let mut append = |part: &[u8]| {
            bytes.extend(part);
            (bytes.len() - part.len()) as u64..bytes.len() as u64
        };
        let index = BTreeMap::from_iter(files.iter().map(|(name, file)| (name, append(file))));
        let index = serde_json::to_vec(&index).expect("its keys are text");
        let mark = Mark { start, index: append(&index), key: key_of(&index) };
        bytes[fields_at..][..FIELDS_LEN].copy_from_slice(&mark.to_bytes());
        bytes
    }

    fn is_whole(&self, mark: &Mark) -> bool {
        let index = self.bytes.get(mark.index.start as usize..mark.index.end as usize);
        index.map(key_of) == Some(mark.key) && mark.start > (self.fields_at + FIELDS_LEN) as u64
    }
}

/// The files that a program holds. Each goes by the path that it would have if the program were a folder.
#[derive(Debug)]
pub struct Embedded {
    program: PathBuf,
    file: Arc<File>,
    index: BTreeMap<String, Range<u64>>,
}

impl Embedded {
    /// `None` unless `path` is a program in which something was embedded.
    pub fn in_file(path: &Path) -> Result<Option<Self>, Error> {
        let mark = Carrier::read(path)?.and_then(|carrier| carrier.mark());
        mark.map(|mark| Self::open(path, &mark)).transpose()
    }

    pub fn open(program: &Path, mark: &Mark) -> Result<Self, Error> {
        let (mut file, mut index) = (File::open(program)?, Vec::new());
        file.seek(SeekFrom::Start(mark.index.start))?;
        (&file).take(MAX_INDEX.min(mark.index.end - mark.index.start)).read_to_end(&mut index)?;
        if key_of(&index) != mark.key {
            return Err(Error::Stripped);
        }
        let index = serde_json::from_slice(&index).map_err(|_| Error::Stripped)?;
        Ok(Self { program: program.to_owned(), file: file.into(), index })
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.index.keys().map(String::as_str)
    }

    pub fn path_of(&self, name: &str) -> PathBuf {
        self.program.join(name)
    }

    /// The bundles, in order of name.
    pub fn bundles(&self) -> impl Iterator<Item = (PathBuf, Result<Bundle, Error>)> {
        let is_bundle = |name: &str| Path::new(name).extension().is_some_and(|it| it == EXTENSION);
        let open = |part: &Range<u64>| Bundle::within(self.file.clone(), part.clone());
        let bundles = self.index.iter().filter(move |(name, _)| is_bundle(name));
        bundles.map(move |(name, part)| (self.path_of(name), open(part)))
    }

    pub fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        let part = self.index.get(name).ok_or(io::ErrorKind::NotFound)?;
        let len = part.end.min(self.file.metadata()?.len()).saturating_sub(part.start);
        let mut bytes = vec![0; len as usize];
        // Forked processes share the file's position. Only Linux programs hold anything.
        #[cfg(unix)]
        std::os::unix::fs::FileExt::read_exact_at(&*self.file, &mut bytes, part.start)?;
        Ok(bytes)
    }

    /// Writes the files whose paths start with `prefix` into `folder`. Each appears whole.
    pub fn write_out(&self, prefix: &str, folder: &Path) -> io::Result<()> {
        for name in self.names().filter(|name| name.starts_with(prefix)) {
            if name.split('/').any(|part| matches!(part, "" | "..")) {
                return Err(io::Error::other(format!("it holds a file called {name:?}")));
            }
            shared_file::put(&folder.join(name), &self.read(name)?)?;
        }
        Ok(())
    }
}

//! Reading a bundle. Opening reads the manifest and index; the rest is read when asked for.

use crate::content::decode;
use crate::layout::{DIGEST_LEN, ENTRY_LEN, HEADER_LEN, PREFIX_LEN, Prefix};
use crate::{
    Blob, BlobRef, CardSet, Digest, DriverFile, Entry, Error, Kernel, Key, Kind, Manifest, Tuning,
    limits,
};
use serde::de::DeserializeOwned;
use sha2::{Digest as _, Sha256};
use std::borrow::Cow;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

/// The file extension of bundles.
pub const EXTENSION: &str = "fkb";

/// The bundles that `path` names: the file itself, or a folder's `.fkb` files in order of name.
pub fn bundle_files(path: &Path) -> io::Result<Vec<PathBuf>> {
    if !fs::metadata(path)?.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut files = fs::read_dir(path)?.map(|e| Ok(e?.path())).collect::<io::Result<Vec<_>>>()?;
    files.retain(|file| file.extension().is_some_and(|e| e.eq_ignore_ascii_case(EXTENSION)));
    files.sort();
    Ok(files)
}

/// Files are read, not mapped: `cp` over a mapped bundle would end the program with SIGBUS, or
/// change bytes after they were checked.
enum Bytes {
    File(Mutex<File>),
    Memory(Cow<'static, [u8]>),
}

struct Source {
    bytes: Bytes,
    size: u64,
}

impl Source {
    /// The one primitive that every read goes through.
    fn get(&self, offset: u64, len: u64) -> Result<Cow<'_, [u8]>, Error> {
        if offset.checked_add(len).is_none_or(|end| end > self.size) {
            return Err(Error::Truncated { offset, len, size: self.size });
        }
        match &self.bytes {
            Bytes::Memory(bytes) => Ok(bytes[offset as usize..][..len as usize].into()),
            Bytes::File(file) => {
                let mut file = file.lock().unwrap_or_else(PoisonError::into_inner);
                let mut bytes = vec![0; len as usize];
                file.seek(SeekFrom::Start(offset))?;
                file.read_exact(&mut bytes)?;
                Ok(bytes.into())
            }
        }
    }
}

/// An open bundle whose manifest and index have been verified.
pub struct Bundle {
    source: Source,
    manifest: Manifest,
    index: Vec<u8>,
    data_start: u64,
}

impl std::fmt::Debug for Bundle {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Bundle").field("manifest", &self.manifest).finish_non_exhaustive()
    }
}

impl Bundle {
    /// Opens the bundle at `path`.
    pub fn open(path: &Path) -> Result<Self, Error> {
        // Opening a named pipe would wait for a writer.
        if !fs::metadata(path)?.is_file() {
            return Err(Error::NotABundle);
        }
        let file = File::open(path)?;
        Self::parse(Source { size: file.metadata()?.len(), bytes: Bytes::File(Mutex::new(file)) })
    }

    /// Opens a bundle in memory, such as one that the program has fetched.
    pub fn from_bytes(bytes: impl Into<Cow<'static, [u8]>>) -> Result<Self, Error> {
        let bytes = bytes.into();
        Self::parse(Source { size: bytes.len() as u64, bytes: Bytes::Memory(bytes) })
    }

    fn parse(source: Source) -> Result<Self, Error> {
        let header = source.get(0, HEADER_LEN as u64)?;
        let (prefix, digest) = header.split_first_chunk::<PREFIX_LEN>().ok_or(Error::NotABundle)?;
        let Prefix { manifest_len, entries } = Prefix::parse(prefix)?;
        limits::FILE.check(source.size)?;

        let index_start = HEADER_LEN as u64 + manifest_len;
        let manifest = source.get(HEADER_LEN as u64, manifest_len)?;
        let index = source.get(index_start, entries * ENTRY_LEN as u64)?.into_owned();
        if Digest::of(&[prefix, &manifest, &index]).0 != digest {
            return Err(Error::Checksum { part: "the manifest and index", offset: 0 });
        }
        let manifest: Manifest = decode("the manifest", &manifest)?;
        limits::CARDS.check(manifest.platform.device_names().len() as u64)?;
        let data_start = index_start + index.len() as u64;
        Ok(Self { source, manifest, index, data_start })
    }

    /// What the bundle was made from and for.
    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// The size of the whole bundle, in bytes.
    pub fn size(&self) -> u64 {
        self.source.size
    }

    /// The entries of one kind, in order of key.
    pub fn entries(&self, kind: Kind) -> impl Iterator<Item = Entry> + '_ {
        self.starting_at(kind, Key::from(0)).take_while(move |entry| entry.kind == kind)
    }

    /// The entries under one key. There are several where cards need different code.
    pub fn find(&self, kind: Kind, key: Key) -> impl Iterator<Item = Entry> + '_ {
        self.starting_at(kind, key).take_while(move |e| (e.kind, e.key) == (kind, key))
    }

    /// The entry under `key` for a device that fits as `fit`. One made for its own card wins
    /// over one for other cards in general.
    pub fn select(&self, kind: Kind, key: Key, fit: CardSet) -> Option<Entry> {
        let fitting = self.find(kind, key).filter(|entry| entry.cards.meets(fit));
        fitting.max_by_key(|entry| entry.cards.meets(fit.named()))
    }

    fn starting_at(&self, kind: Kind, key: Key) -> impl Iterator<Item = Entry> + '_ {
        let (rows, _) = self.index.as_chunks::<ENTRY_LEN>();
        let start = rows.partition_point(|row| {
            let entry = Entry::parse(row);
            (entry.kind, entry.key) < (kind, key)
        });
        rows[start..].iter().map(Entry::parse)
    }

    pub(crate) fn all_entries(&self) -> impl Iterator<Item = Entry> + '_ {
        self.index.as_chunks::<ENTRY_LEN>().0.iter().map(Entry::parse)
    }

    /// A blob, verified and still compressed.
    pub fn blob(&self, at: &BlobRef) -> Result<Blob, Error> {
        limits::IMAGE.check(at.len.into())?;
        limits::STORED.check(at.stored.into())?;
        let offset = self.data_start.saturating_add(at.offset);
        let stored = self.source.get(offset, at.stored.into())?;
        if Digest::of(&[&stored]) != at.sha256 {
            return Err(Error::Checksum { part: "a compressed part", offset });
        }
        Ok(Blob { stored: stored.into(), len: at.len, digest: at.sha256 })
    }

    /// A blob, verified and decompressed.
    pub fn read(&self, at: &BlobRef) -> Result<Vec<u8>, Error> {
        self.blob(at)?.decompress()
    }

    fn record<T: DeserializeOwned>(&self, entry: &Entry) -> Result<T, Error> {
        limits::RECORD.check(entry.record.len.into())?;
        decode("a record", &self.read(&entry.record)?)
    }

    /// The record of a [`Kind::KERNEL`] entry. Its images stay unread.
    pub fn kernel(&self, entry: &Entry) -> Result<Kernel<BlobRef>, Error> {
        self.record(entry)
    }

    /// A [`Kind::KERNEL`] entry with its images, to add to another bundle.
    pub fn whole_kernel(&self, entry: &Entry) -> Result<Kernel, Error> {
        self.kernel(entry)?.try_map(|at| self.blob(&at))
    }

    /// The record of a [`Kind::TUNING`] entry.
    pub fn tuning(&self, entry: &Entry) -> Result<Tuning, Error> {
        self.record(entry)
    }

    /// A [`Kind::DRIVER_FILE`] entry. Its path is relative and never climbs.
    pub fn driver_file(&self, entry: &Entry) -> Result<DriverFile, Error> {
        let file: DriverFile<BlobRef> = self.record(entry)?;
        file.check_path()?;
        Ok(DriverFile { contents: self.blob(&file.contents)?, path: file.path })
    }

    /// Checks the checksum at the end of the file, which covers every byte.
    pub fn verify_trailer(&self) -> Result<(), Error> {
        const CHUNK: u64 = 1 << 20;
        let end = self.source.size - DIGEST_LEN as u64;
        let mut hasher = Sha256::new();
        for offset in (0..end).step_by(CHUNK as usize) {
            hasher.update(self.source.get(offset, CHUNK.min(end - offset))?);
        }
        if hasher.finalize()[..] != *self.source.get(end, DIGEST_LEN as u64)? {
            return Err(Error::Checksum { part: "the whole file", offset: end });
        }
        Ok(())
    }

    /// Checks every byte, and that every record and image decodes.
    pub fn verify(&self) -> Result<(), Error> {
        if !self.all_entries().is_sorted_by_key(|entry| (entry.kind, entry.key)) {
            return Err(Error::malformed("the index", "its rows are out of order"));
        }
        // Entries may share blobs; the work must follow the file's size, not the sharing.
        let mut seen = std::collections::HashSet::new();
        let mut once = |kind: Kind, at: &BlobRef| seen.insert((kind, *at));
        for entry in self.all_entries() {
            if !once(entry.kind, &entry.record) {
                continue;
            }
            let images = match entry.kind {
                Kind::KERNEL => {
                    let kernel = self.kernel(&entry)?;
                    kernel.machine.into_iter().chain([kernel.portable]).map(|c| c.blob).collect()
                }
                Kind::DRIVER_FILE => {
                    let file: DriverFile<BlobRef> = self.record(&entry)?;
                    file.check_path().map(|()| vec![file.contents])?
                }
                Kind::TUNING => self.tuning(&entry).map(|_| vec![])?,
                _ => vec![entry.record],
            };
            for image in images.iter().filter(|image| once(Kind(0), image)) {
                self.read(image)?;
            }
        }
        self.verify_trailer()
    }
}

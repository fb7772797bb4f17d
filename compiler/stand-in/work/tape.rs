//! What a program read back, kept so that its replays take the same path without executing.
//!
//! A tape belongs to one command line. For each read it has the length as 8 bytes, and then the
//! data. The length has its top bit set, and no data follows, where the data was not computed.

use crate::protocol::Event;
use crate::settings::{SETTINGS, note};
use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

const MAX_BYTES: u64 = 256 << 20;
const WITHOUT_DATA: u64 = 1 << 63;

pub enum Tape {
    None,
    Recording { file: File, bytes: u64, stream: Option<usize> },
    Playing(File),
}

fn path_in(folder: &Path) -> PathBuf {
    let mut hasher = DefaultHasher::new();
    std::fs::read("/proc/self/cmdline").unwrap_or_default().hash(&mut hasher);
    folder.join(hasher.finish().to_string())
}

impl Tape {
    pub fn open() -> Self {
        let opened =
            match (&SETTINGS.play_tape, &SETTINGS.record_tape) {
                (Some(folder), _) => File::open(path_in(folder)).map(Self::Playing),
                // Of two processes with one command line, a replay could not tell which is which.
                (_, Some(folder)) => File::create_new(path_in(folder))
                    .map(|file| Self::Recording { file, bytes: 0, stream: None }),
                (None, None) => Ok(Self::None),
            };
        opened.unwrap_or_else(|_| Self::broken())
    }

    /// Tells the tool that replays must execute.
    fn broken() -> Self {
        note(Event::Untaped);
        Self::None
    }

    /// Records a read, or overwrites its rows with what was recorded.
    pub fn pass(&mut self, on: usize, is_computed: bool, rows: &mut [&mut [u8]]) {
        let len = rows.iter().map(|row| row.len() as u64).sum();
        let passed = match self {
            Self::None => return,
            Self::Playing(file) => play(file, len, rows).is_ok(),
            Self::Recording { file, bytes, stream } => {
                *bytes += if is_computed { len } else { 0 };
                // Streams belong to threads, whose reads come in another order each time.
                let is_in_order = *stream.get_or_insert(on) == on;
                is_in_order
                    && *bytes <= MAX_BYTES
                    && record(file, len, is_computed.then_some(rows)).is_ok()
            }
        };
        if !passed {
            *self = Self::broken();
        }
    }
}

fn record(file: &mut File, len: u64, rows: Option<&mut [&mut [u8]]>) -> io::Result<()> {
    let header = if rows.is_some() { len } else { len | WITHOUT_DATA };
    let mut entry = header.to_le_bytes().to_vec();
    rows.into_iter().flatten().for_each(|row| entry.extend_from_slice(row));
    file.write_all(&entry)
}

fn play(file: &mut File, len: u64, rows: &mut [&mut [u8]]) -> io::Result<()> {
    let mut header = [0; 8];
    file.read_exact(&mut header)?;
    match u64::from_le_bytes(header) {
        same if same == len => rows.iter_mut().try_for_each(|row| file.read_exact(row)),
        same if same == len | WITHOUT_DATA => Ok(()),
        _ => Err(io::ErrorKind::InvalidData.into()),
    }
}

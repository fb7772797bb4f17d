//! Standard input for a program that is run several times.

use crate::Error;
use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::{Mutex, OnceLock, PoisonError};

/// What a workload reads.
#[derive(Debug, Clone, Default)]
pub enum Input {
    #[default]
    Empty,
    File(PathBuf),
    /// This process's standard input, from its start in every run. A terminal counts as empty.
    Ours,
}

impl Input {
    pub fn open(&self) -> Result<Stdio, Error> {
        match self {
            Self::File(path) => File::open(path).map(Stdio::from).map_err(Error::io("read", path)),
            Self::Ours if !io::stdin().is_terminal() => {
                from_the_start().map_err(Error::io("copy", "standard input".as_ref()))
            }
            _ => Ok(Stdio::null()),
        }
    }
}

/// A pipe that gives our input from its start.
fn from_the_start() -> io::Result<Stdio> {
    static COPY: OnceLock<File> = OnceLock::new();
    let unnamed = tempfile::tempfile()?;
    let mut source = Rereader { copy: COPY.get_or_init(|| unnamed), offset: 0 };
    let (reader, mut writer) = io::pipe()?;
    // Never joined: our input may stay open and silent for ever, as in many CI runners.
    std::thread::Builder::new().spawn(move || io::copy(&mut source, &mut writer))?;
    Ok(reader.into())
}

/// Reads the copy, and extends it from our input only when a run asks for more.
struct Rereader {
    copy: &'static File,
    offset: u64,
}

impl Read for Rereader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        static EXTENDING: Mutex<()> = Mutex::new(());
        let mut len = self.copy.read_at(buffer, self.offset)?;
        if len == 0 {
            let _alone = EXTENDING.lock().unwrap_or_else(PoisonError::into_inner);
            len = self.copy.read_at(buffer, self.offset)?;
            if len == 0 {
                len = io::stdin().read(buffer)?;
                self.copy.write_all(&buffer[..len])?;
            }
        }
        self.offset += len as u64;
        Ok(len)
    }
}

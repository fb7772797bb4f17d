//! How `freeze-kernels` talks to the runtime inside a program that it runs.
//!
//! The tool writes a [`Request`] into a private folder and names the folder in [`VARIABLE`]. Every
//! process that calls `install()` writes a [`Process`] file of its own there: at the start, at exit,
//! and whenever the tool calls for the reports of a server. Recorded kernels travel as entries of a
//! disk cache.
//!
//! Each side passes over fields that it does not know. The request's file gets a new number when the
//! tool comes to rely on something that earlier runtimes do not do. Both sides also leave their versions, in a form
//! that never changes, so that whichever cannot read the other can say what to update.

pub use super::origin::Origin;

use crate::report::Report;
use frozen_kernels_bundle::{BuildId, Device, Key};
use serde::{Deserialize, Serialize};
use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{fs, io};

/// The variable that names the session's folder. It is not meant to be set by hand.
pub const VARIABLE: &str = "FROZEN_KERNELS_SESSION";
const REQUEST: &str = "request-2.json";
const PROCESS: &str = "process-";
/// A file with the tool's version, as plain text.
const TOOL: &str = "tool-version";
/// An empty file, by which the tool calls for reports.
const CALL: &str = "report-now";
/// An empty file for each process that has launched kernels and not answered that call.
const OWING: &str = "owing-";
/// A file that says why the program will never end.
const HANG: &str = "hang";
/// A file that names a back end which the program tried to open, and found no device of.
const ABSENT: &str = "absent";
const VERSION: &str = env!("CARGO_PKG_VERSION");

/// What the tool wants of the runtime.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// Behave as in production, and report.
    Observe,
    /// Use no bundle, and keep everything that is compiled or measured.
    Record {
        /// The disk cache that receives it. What it already holds is not compiled again.
        #[serde(with = "any_path")]
        spool: PathBuf,
        /// How to overrule the tuning results in the spool.
        replay: Option<Replay>,
        /// Whether the tool has put the stand-in under the program, and will ship no timing.
        is_simulated: bool,
    },
}

/// A rule that makes other candidates win the races that a recording has already run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Replay {
    /// The n-th viable candidate wins every race, counting round.
    Nth(u32),
    /// A draw with this seed picks each winner, and has one race in four run again: what a
    /// benchmark compiles depends on the inputs that earlier winners hand it.
    Drawn(u32),
}

impl Replay {
    /// The winner of the race filed under `key`. `None` if it is to run again.
    pub fn winner(self, key: Key, viable: &[u32]) -> Option<u32> {
        let turn = match self {
            Self::Nth(n) => n.into(),
            Self::Drawn(seed) => {
                let draw = u128::from(Key::of(&(seed, key)));
                (!draw.is_multiple_of(4)).then_some(draw / 4)?
            }
        };
        Some(viable[turn.checked_rem(viable.len() as u128)? as usize])
    }
}

/// What one process says of itself.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Process {
    /// Its id.
    pub pid: u32,
    /// The executable or library that holds CubeCL.
    #[serde(with = "any_path")]
    pub object: PathBuf,
    /// That file's identity.
    pub build: Option<BuildId>,
    /// Why `install()` failed, or a recording could not be kept.
    pub problem: Option<String>,
    /// What it did. Absent until it exits.
    pub outcome: Option<Outcome>,
}

/// The runtime in a process.
#[doc(hidden)]
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Runtime {
    pub package: String,
    pub version: String,
    /// The version of the CubeCL that it is attached to.
    pub cubecl: String,
    /// Whether it promises a report once it has launched a kernel. Not every one that does says so.
    #[serde(default)]
    pub promises_reports: bool,
}

impl Runtime {
    pub fn new(package: &str, version: &str, cubecl: String) -> Self {
        Self { package: package.into(), version: version.into(), cubecl, promises_reports: true }
    }

    /// What to say when it and this `tool` do not understand each other.
    fn differs_from(&self, tool: &str, cause: impl std::fmt::Display) -> io::Error {
        let Self { package, version, .. } = self;
        let numbers = |text: &str| Vec::from_iter(text.split('.').map(|n| n.parse::<u32>().ok()));
        let advice = match numbers(tool).cmp(&numbers(version)) {
            Ordering::Greater => format!("Update {package} to {tool}, and build the program again"),
            Ordering::Less => format!("Update freeze-kernels to {version}"),
            Ordering::Equal => "Build both from the same source".into(),
        };
        io::Error::other(format!(
            "freeze-kernels is {tool}, and the program has {package} {version} ({cause}). {advice}"
        ))
    }
}

/// A runtime that does not name itself is this one.
impl Default for Runtime {
    fn default() -> Self {
        Self { promises_reports: false, ..Self::new("frozen-kernels", "0.1.0", "0.11".into()) }
    }
}

/// The file of a process: what it says, and who says it.
#[derive(Serialize, Deserialize)]
struct Signed<T> {
    #[serde(flatten)]
    content: T,
    #[serde(default)]
    runtime: Runtime,
}

/// What a process did.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Outcome {
    /// Its report.
    pub report: Report,
    /// The devices that it opened.
    pub devices: Vec<Device>,
    /// Whether it launched anything.
    pub launched: bool,
    /// The kernels that it loaded.
    pub kernels: BTreeMap<Key, Origin>,
    /// The kernels that it launched but never loaded, because the compiler refused them.
    pub rejected: BTreeSet<Key>,
}

/// A path as a string, or as its bytes if it is not UTF-8.
mod any_path {
    use serde::{Deserialize, Deserializer, Serializer};
    use std::path::{Path, PathBuf};

    pub fn serialize<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
        match path.to_str() {
            Some(text) => serializer.serialize_str(text),
            None => serializer.serialize_bytes(path.as_os_str().as_encoded_bytes()),
        }
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<PathBuf, D::Error> {
        let bytes = serde_bytes::ByteBuf::deserialize(deserializer)?.into_vec();
        #[cfg(unix)]
        let name: std::ffi::OsString = std::os::unix::ffi::OsStringExt::from_vec(bytes);
        #[cfg(not(unix))]
        let name = String::from_utf8_lossy(&bytes).into_owned();
        Ok(name.into())
    }
}

/// The folder of one run.
#[derive(Debug, Clone)]
pub struct Session(PathBuf);

impl Session {
    /// Opens a session in the empty folder `dir`.
    pub fn create(dir: &Path, request: &Request) -> io::Result<Self> {
        fs::write(dir.join(REQUEST), serde_json::to_vec(request)?)?;
        fs::write(dir.join(TOOL), VERSION)?;
        Ok(Self(dir.to_owned()))
    }

    /// The session that this process runs in, if any.
    pub fn current() -> Option<Self> {
        crate::vars::path(VARIABLE).map(Self)
    }

    /// Its folder.
    pub fn dir(&self) -> &Path {
        &self.0
    }

    /// The tool's request. It is missing where the tool speaks another version of this protocol.
    pub fn request(&self) -> io::Result<Request> {
        Ok(serde_json::from_slice(&fs::read(self.0.join(REQUEST))?)?)
    }

    /// As [`Session::request`], with an error that names both versions.
    #[doc(hidden)]
    pub fn request_to(&self, runtime: &Runtime) -> io::Result<Request> {
        self.request().map_err(|cause| match fs::read_to_string(self.0.join(TOOL)) {
            Ok(tool) => runtime.differs_from(tool.trim(), cause),
            Err(_) => io::Error::other(format!("{cause}. Unset {VARIABLE}, which only it sets")),
        })
    }

    /// Writes or replaces the file of `process`.
    pub fn publish(&self, process: &Process) -> io::Result<()> {
        self.publish_as(&Runtime::default(), process)
    }

    #[doc(hidden)]
    pub fn publish_as(&self, runtime: &Runtime, process: &Process) -> io::Result<()> {
        // One process can hold CubeCL twice, in two libraries.
        let object = Key::of(&process.object.to_string_lossy());
        let file = tempfile::NamedTempFile::new_in(&self.0)?;
        let signed = Signed { content: process, runtime: runtime.clone() };
        fs::write(&file, serde_json::to_vec(&signed)?)?;
        file.persist(self.0.join(format!("{PROCESS}{:010}-{object}", process.pid)))?;
        Ok(())
    }

    /// Says that this process has launched kernels, and will answer a call for its report.
    #[doc(hidden)]
    pub fn promise_a_report(&self) -> io::Result<()> {
        fs::write(self.promise_of(std::process::id()), [])
    }

    #[doc(hidden)]
    pub fn call_for_reports(&self) -> io::Result<()> {
        fs::write(self.0.join(CALL), [])
    }

    /// Ends a call, so that another can follow. `answered` are the processes that will owe a report again.
    #[doc(hidden)]
    pub fn end_the_call(&self, answered: &[u32]) -> io::Result<()> {
        fs::remove_file(self.0.join(CALL))?;
        answered.iter().try_for_each(|&pid| fs::write(self.promise_of(pid), []))
    }

    /// Has `report` publish this process, if the tool has called for that and is still waiting.
    #[doc(hidden)]
    pub fn answer_a_call(&self, report: impl FnOnce()) {
        let pid = std::process::id();
        // In this order, since a promise is renewed only after its call has ended.
        if self.owes_a_report(pid) && self.0.join(CALL).exists() {
            report();
            let _ = fs::remove_file(self.promise_of(pid));
        }
    }

    #[doc(hidden)]
    pub fn owes_a_report(&self, pid: u32) -> bool {
        self.promise_of(pid).exists()
    }

    fn promise_of(&self, pid: u32) -> PathBuf {
        self.0.join(format!("{OWING}{pid}"))
    }

    /// Says that this process will wait for ever, through no fault of the program.
    #[doc(hidden)]
    pub fn note_a_hang(&self, cause: &str) -> io::Result<()> {
        fs::write(self.0.join(HANG), cause)
    }

    #[doc(hidden)]
    pub fn hang(&self) -> Option<String> {
        fs::read_to_string(self.0.join(HANG)).ok().filter(|cause| !cause.is_empty())
    }

    /// Says that this process has panicked for want of a device of this back end.
    #[doc(hidden)]
    pub fn note_an_absence(&self, backend: &str) -> io::Result<()> {
        fs::write(self.0.join(ABSENT), backend)
    }

    #[doc(hidden)]
    pub fn absence(&self) -> Option<String> {
        fs::read_to_string(self.0.join(ABSENT)).ok()
    }

    /// Every process that has called `install()`, in order of id.
    pub fn processes(&self) -> io::Result<Vec<Process>> {
        Ok(self.signed_processes()?.into_iter().map(|(process, _)| process).collect())
    }

    /// The same, each with its runtime.
    #[doc(hidden)]
    pub fn signed_processes(&self) -> io::Result<Vec<(Process, Runtime)>> {
        let mut processes = Vec::new();
        for entry in fs::read_dir(&self.0)? {
            let entry = entry?;
            if entry.file_name().to_string_lossy().starts_with(PROCESS) {
                processes.push(parse_process(&fs::read(entry.path())?)?);
            }
        }
        processes.sort_by_key(|(process, _)| process.pid);
        Ok(processes)
    }
}

/// The runtime is read first, so that it can be named if the rest is not understood.
fn parse_process(json: &[u8]) -> io::Result<(Process, Runtime)> {
    let Signed::<serde::de::IgnoredAny> { runtime, .. } = serde_json::from_slice(json)?;
    let process = serde_json::from_slice(json).map_err(|why| runtime.differs_from(VERSION, why))?;
    Ok((process, runtime))
}

//! What an adapter supplies: its CubeCL's store, launches and configuration, in this crate's words.

use crate::system::contained;
use frozen_kernels_bundle::{Key, Parameter, Reads, Verdict};
use frozen_kernels_host::session::Candidates;
use std::sync::Arc;
use std::time::Duration;

/// Says whether a launch that is made now only benchmarks.
pub type IsBenchmark = extern "C" fn() -> bool;

/// What to tell the user of a CubeCL that does not do what is assumed of it.
pub fn broken_contract(cubecl: &str, contract: &str) -> String {
    format!(
        "CubeCL {cubecl} breaks a contract that frozen-kernels relies on: {contract}. Update \
         frozen-kernels, or build with a CubeCL that keeps it"
    )
}

/// One copy of CubeCL, once it takes its kernels from a store that we can fill.
pub trait Cubecl: Send + Sync {
    /// Calls `launched` before every launch from now on, with a name for [`Self::function_name`].
    fn observe(&self, launched: Box<dyn Fn(&'static str) + Send + Sync>);

    /// Calls `compiling` whenever a thread starts to compile a kernel, and now and then besides.
    /// Unlike an observer of launches, this cannot be displaced.
    fn observe_compiling(&self, compiling: Box<dyn Fn() + Send + Sync>);

    /// Starts to collect the keys of launches, which slows them until the result is dropped.
    fn trace(&self) -> Box<dyn Trace>;

    /// The function behind the name that an observer is given.
    fn function_name(&self, launched: &str) -> String;

    /// Called at the first launch, from which on threads may be started.
    fn start(&self);

    /// The compile-time values of the kernel that has just been compiled, if they were asked for.
    fn values_of(&self, entry_point: &str) -> Vec<Parameter>;

    /// What the kernel that has just been compiled may have read of its card.
    fn reads_of(&self, entry_point: &str) -> Reads;

    /// Whether `namespace` holds tuning results.
    fn holds_tunings(&self, namespace: &str) -> bool;

    /// The name of the same tuner's table for the device at `ordinal`, if the name holds one.
    fn table_at_ordinal(&self, _namespace: &str, _ordinal: usize) -> Option<String> {
        None
    }

    /// Takes a tuning result apart.
    fn read_tuning(&self, namespace: &str, value: Vec<u8>) -> Option<Verdict>;

    /// What became of the candidates, if `value` is the result of a race.
    fn candidates(&self, value: &[u8]) -> Option<Candidates>;

    /// The winner's error, if a panic with this message means that a race's winner could not run.
    fn declined<'a>(&self, panic: &'a str) -> Option<&'a str>;

    /// Whether `namespace` holds throughputs.
    fn holds_throughputs(&self, namespace: &str) -> bool;

    /// An entry for each throughput that a race may ask for, on a device with these peaks.
    fn throughputs(&self, peaks: &Peaks) -> Vec<Stored>;

    /// Has CubeCL read a table of throughputs again. It otherwise does so once, when it opens it.
    fn reread_throughputs(&self, namespace: &str);

    /// Whether a launch that this thread makes now only benchmarks. `None` if that cannot be told.
    fn is_benchmarking(&self) -> Option<bool>;

    /// Puts a tuning result together again, at the start of `out`.
    fn write_tuning(&self, verdict: &Verdict, out: &mut [u8]) -> Option<()>;

    /// Whether a thread on which CubeCL compiles is running just now.
    fn is_at_work(&self) -> bool;

    /// Another copy of CubeCL that may have run kernels.
    fn other_cubecl_at(&self, exit: Exit) -> Option<OtherCubecl>;
}

/// What a device can do at best. A race ends early at a candidate that comes close to it, so a
/// figure that is too high only makes a race run to its end.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Peaks {
    /// Operations a second on 32-bit numbers. A multiply-add is two.
    pub arithmetic: f64,
    /// Operations a second of the matrix units, on 16-bit numbers.
    pub matrices: f64,
    /// Bytes a second.
    pub memory: f64,
    /// What a launch costs beside its kernel.
    pub launch: Duration,
}

impl Peaks {
    /// For a device that tells nothing of its speed: more than any such device has.
    pub const UNKNOWN: Self =
        Self { arithmetic: 2e14, matrices: 2e15, memory: 8e12, launch: Duration::from_micros(2) };
    /// With these, any candidate that runs is close enough.
    pub const REACHED_BY_ANY: Self = Self { launch: Duration::from_secs(3600), ..Self::UNKNOWN };
}

/// Whether our copy of CubeCL has launched anything by the time the process exits.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Idle,
    Busy,
}

/// What to tell the user of another copy of CubeCL.
pub enum OtherCubecl {
    /// The program's kernels go through it.
    AtWork(String),
    /// Some of them may.
    Present(String),
}

/// The keys of launched kernels. A key is added just before the observer is called.
pub trait Trace: Send {
    /// The keys since the last call.
    fn take(&mut self) -> Vec<Key>;
}

/// The store in which CubeCL looks before it compiles or tunes.
pub trait Store: Send + Sync {
    /// Every namespace, whether CubeCL or we made it.
    fn namespaces(&self) -> Vec<String>;

    /// Whether there is a value or a placeholder under `key`.
    fn holds(&self, namespace: &str, key: &[u8]) -> bool;

    /// Puts a placeholder under `key`, unless something is there. What CubeCL compiles replaces it.
    fn offer(&self, namespace: &str, key: &[u8], placeholder: Placeholder);

    /// Puts a placeholder under `key` that CubeCL replaces only if it gives no value.
    fn guard(&self, namespace: &str, key: &[u8], placeholder: Placeholder);

    /// What CubeCL has put into `namespace`, of the keys that are `wanted`.
    fn added(&self, namespace: &str, wanted: &dyn Fn(&[u8]) -> bool) -> Vec<Stored>;

    fn remove(&self, namespace: &str, key: &[u8]);

    /// Empties these tables, and has CubeCL drop all that it has read from the store.
    fn forget(&self, namespaces: &[String]);

    /// Returns CubeCL to the store that the user chose.
    fn hand_back(&self);

    /// Whether the program has pointed CubeCL at another store.
    fn was_switched(&self) -> bool;
}

/// An entry of CubeCL's store.
pub struct Stored {
    pub key: Vec<u8>,
    pub value: Vec<u8>,
}

type Fill = dyn Fn(&mut [u8]) -> Option<()> + Send + Sync;

/// A value that is made only when CubeCL reads it.
///
/// Its length must be known before its content, so it claims room for any value that it may get.
#[derive(Clone)]
pub struct Placeholder {
    room: usize,
    fill: Arc<Fill>,
}

impl Placeholder {
    /// `fill` writes the value at the start of its argument, or gives `None` for a miss.
    pub fn new(
        room: usize,
        fill: impl Fn(&mut [u8]) -> Option<()> + Send + Sync + 'static,
    ) -> Self {
        Self { room, fill: Arc::new(fill) }
    }

    pub fn room(&self) -> usize {
        self.room
    }

    /// The value, padded with zeros to fill the room. `None` is a miss.
    pub fn make(&self) -> Option<Vec<u8>> {
        let mut value = vec![0; self.room];
        contained(|| (self.fill)(&mut value))??;
        Some(value)
    }
}

/// What an installation needs of CubeCL's configuration.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Needs {
    pub values: Values,
    pub tuner: Tuner,
    /// Whether to watch what each kernel reads of its card, which takes signal handlers.
    pub watches_reads: bool,
    /// Whether a fusion thread waits for its device's thread at each launch.
    pub lockstep: bool,
    /// Whether to test a CubeCL of a known version too, since it may be patched.
    pub tests_contracts: bool,
}

/// Whether the compile-time values of compiled kernels are wanted.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Values {
    Unwanted,
    /// Worth a short wait.
    Wanted,
    /// They go into a bundle or a profile, which must be reproducible.
    Required,
}

/// How CubeCL's tuner is to behave.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tuner {
    /// As the user has configured it.
    Unchanged,
    /// It stores each result, and does not stop at a candidate that is good enough.
    Thorough,
    /// Besides, it passes over no candidate for the timings of others, which are made up.
    Exhaustive,
    /// It stores each result, and stops at the first candidate that is good enough.
    Hasty,
}

//! What the stand-in is told through the environment, and the journal in which it answers.

use std::io::Write;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::{env, fs};

pub struct Card {
    pub arch: u32,
    pub sm_count: u32,
    pub memory_mib: u64,
    pub shared_memory: u32,
    pub name: String,
}

pub struct Settings {
    pub cards: Vec<Card>,
    /// As `cuDriverGetVersion` gives it.
    pub driver: u32,
    /// The newest PTX that this driver loads: 87 is 8.7.
    pub newest_ptx: u32,
    /// Decides the made-up timings.
    pub seed: u64,
    /// The journal, if one is kept.
    pub journal: Option<PathBuf>,
    /// A folder that receives every PTX module, for timing the driver's stage.
    pub keep_ptx: Option<PathBuf>,
    pub jit_disabled: bool,
}

pub static SETTINGS: LazyLock<Settings> = LazyLock::new(|| {
    let name = |suffix| format!("FREEZE_KERNELS_STAND_IN_{suffix}");
    let text = |suffix| env::var(name(suffix)).unwrap_or_default();
    let path = |suffix| env::var_os(name(suffix)).map(PathBuf::from);
    Settings {
        cards: text("CARDS").lines().filter_map(card).collect(),
        driver: text("DRIVER").parse().unwrap_or(0),
        newest_ptx: text("PTX").parse().unwrap_or(0),
        seed: text("SEED").parse().unwrap_or(0),
        journal: path("JOURNAL"),
        keep_ptx: path("KEEP_PTX"),
        jit_disabled: env::var_os("CUDA_DISABLE_PTX_JIT").is_some_and(|value| value == "1"),
    }
});

/// `<arch> <SMs> <MiB> <shared memory> <name>`.
fn card(line: &str) -> Option<Card> {
    let mut fields = line.splitn(5, ' ');
    Some(Card {
        arch: fields.next()?.parse().ok()?,
        sm_count: fields.next()?.parse().ok()?,
        memory_mib: fields.next()?.parse().ok()?,
        shared_memory: fields.next()?.parse().ok()?,
        name: fields.next()?.to_owned(),
    })
}

/// Appends a line to the journal, which every process of the run shares.
pub fn note(event: &str, detail: &str) {
    let open = |path| fs::File::options().append(true).create(true).open(path).ok();
    if let Some(mut journal) = SETTINGS.journal.as_ref().and_then(open) {
        let _ = journal.write_all(format!("{event} {detail}\n").as_bytes());
    }
}

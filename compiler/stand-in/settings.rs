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
    /// 0 if it is not known.
    pub l2_cache: u32,
    pub name: String,
}

/// Multiples of the default budget.
#[derive(Clone, Copy)]
pub struct Factors {
    pub work: u64,
    pub memory: u64,
}

pub struct Settings {
    pub cards: Vec<Card>,
    /// As `cuDriverGetVersion` gives it.
    pub driver: u32,
    /// The newest PTX that this driver loads: 87 is 8.7.
    pub newest_ptx: u32,
    /// Decides the made-up timings.
    pub seed: u64,
    /// Whether the variants of a kernel take equally long, unless CubeCL benchmarks them.
    pub ties: bool,
    /// The journal, if one is kept.
    pub journal: Option<PathBuf>,
    /// The link that is the program's cache folder. The link beside it, with the extension `next`,
    /// takes its place once the program has read a made-up timing.
    pub cache_link: Option<PathBuf>,
    /// A folder that receives every PTX module, for timing the driver's stage.
    pub keep_ptx: Option<PathBuf>,
    /// The assembler behind the linker, which without one gives the PTX back.
    pub ptxas: Option<PathBuf>,
    pub jit_disabled: bool,
    /// The status with which every cubin is refused, for tests of what a real driver may do.
    pub refuses_cubins: Option<u32>,
    /// `None` if nothing is computed.
    pub budget: Option<Factors>,
    /// A folder that receives what the program reads back.
    pub record_tape: Option<PathBuf>,
    /// Such a folder, from which reads are answered in place of executing.
    pub play_tape: Option<PathBuf>,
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
        ties: text("TIES") == "1",
        journal: path("JOURNAL"),
        cache_link: path("CACHE_LINK"),
        keep_ptx: path("KEEP_PTX"),
        ptxas: path("PTXAS"),
        jit_disabled: env::var_os("CUDA_DISABLE_PTX_JIT").is_some_and(|value| value == "1"),
        refuses_cubins: text("REFUSES_CUBINS").parse().ok(),
        budget: factors(&text("BUDGET")),
        record_tape: path("RECORD_TAPE"),
        play_tape: path("PLAY_TAPE"),
    }
});

/// `none`, or `<work> <memory>`.
fn factors(text: &str) -> Option<Factors> {
    let mut numbers = text.split(' ').map(|number| number.parse().unwrap_or(1));
    let (work, memory) = (numbers.next().unwrap_or(1), numbers.next().unwrap_or(1));
    (text != "none").then_some(Factors { work, memory })
}

/// `<arch> <SMs> <MiB> <shared memory> <L2 cache> <name>`.
fn card(line: &str) -> Option<Card> {
    let mut fields = line.splitn(6, ' ');
    Some(Card {
        arch: fields.next()?.parse().ok()?,
        sm_count: fields.next()?.parse().ok()?,
        memory_mib: fields.next()?.parse().ok()?,
        shared_memory: fields.next()?.parse().ok()?,
        l2_cache: fields.next()?.parse().ok()?,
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

use frozen_kernels_bundle::cuda::{Arch, DriverVersion};
use frozen_kernels_host::size_limit::explained;
use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

/// The command that installs `ptxas` and libdevice where this tool finds them.
pub const INSTALL_TOOLKIT: &str = "python3 -m pip install nvidia-cuda-nvcc-cu12==12.9.86";

/// Why a command failed. Every message names the next step.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message documents its variant")]
pub enum Error {
    #[error("{0}")]
    Usage(String),
    #[error(
        "unknown target {text:?}. Did you mean {nearest}? `freeze-kernels targets` lists them all"
    )]
    UnknownTarget { text: String, nearest: String },
    #[error(
        "{0} is not built in. `freeze-kernels targets` lists what is; for another card, use the \
         target file that `freeze-kernels targets --attached` prints on a machine that has it"
    )]
    UnknownArchitecture(Arch),
    #[error(
        "{0} is a Rust target triple, and --target names a GPU, such as sm_86 or a10g. To build for \
         that triple, set CARGO_BUILD_TARGET={0}; the program must be able to run on this machine"
    )]
    RustTriple(String),
    #[error("no CUDA {wanted} driver is served on {arch}. Pass --driver {oldest} or later")]
    DriverTooOld { wanted: DriverVersion, arch: Arch, oldest: DriverVersion },
    #[error("{}:{line}: {message}\n{line:>5} | {text}", path.display())]
    Mistake { path: PathBuf, line: usize, text: String, message: String },

    #[error("cannot {action} {}: {}", path.display(), explained(cause))]
    Io { action: &'static str, path: PathBuf, cause: io::Error },
    #[error("{}: {cause}", path.display())]
    Bundle { path: PathBuf, cause: frozen_kernels_bundle::Error },
    #[error("{}: {problem}", path.display())]
    Profile { path: PathBuf, problem: String },
    #[error(
        "cannot append to {}: {cause}. Leave out --append to replace it", path.display()
    )]
    Append { path: PathBuf, cause: frozen_kernels_bundle::Error },
    #[error(
        "ptxas was not found. Install it with `{INSTALL_TOOLKIT}`, name it with --ptxas, or pass \
         --ptx-only to freeze without machine code"
    )]
    NoPtxas,
    #[error("{0}. Check --ptxas, or install it with `{INSTALL_TOOLKIT}`")]
    Ptxas(#[from] frozen_kernels_host::ptxas::Error),
    #[error(
        "{0}\nlibdevice was not found, and kernels that use maths functions cannot compile without \
         it. Install it with `{INSTALL_TOOLKIT}`, or set CUDA_PATH"
    )]
    NoLibdevice(String),
    #[error(
        "{kernel} was not assembled in three tries: {cause}. If memory ran out, lower --jobs; \
         otherwise name another assembler with --ptxas, or pass --ptx-only"
    )]
    PtxasKilled { kernel: String, cause: frozen_kernels_host::ptxas::Error },
    #[error("{} is full. Make room there, or set TMPDIR", std::env::temp_dir().display())]
    TemporaryFolderFull,
    #[error(
        "{} was replaced during the freeze, and no bundle was changed. Freeze again once it is built",
        .0.display()
    )]
    Replaced(PathBuf),
    #[error("{run} would fail on the driver for CUDA {driver}: it {call}")]
    LacksNewerCall { run: String, driver: DriverVersion, call: String },
    #[error("{0}")]
    NoDevice(&'static str),
    #[error("cannot answer as a Radeon: {0}")]
    NoMesa(String),
    #[error(
        "{0} is no Radeon that Mesa's shim answers as, and another family's bundle would not serve it. \
         `freeze-kernels targets` lists them; freeze for any other on the card, with --target vulkan"
    )]
    UnknownRadeon(String),
    #[error("{run} failed for want of a device that this target does not give it. {advice}")]
    WrongTarget { run: String, advice: &'static str },
    #[error(
        "nothing can be embedded in {}. Name an ELF executable or library that is not compressed, \
         and whose frozen-kernels is as new as this tool", .0.display()
    )]
    CannotEmbed(PathBuf),
    #[error(
        "{} was signed, stripped or otherwise changed after bundles were embedded in it, and is left \
         as it is. Pass --embed to replace what it holds, and sign it again afterwards; or pass --out",
        .0.display()
    )]
    AlteredProgram(PathBuf),
    #[error(
        "{} is left as it is, since {lost}. Embed into a copy of your own, and install that",
        program.display()
    )]
    CannotReplace { program: PathBuf, lost: String },
    #[error("the stand-in driver cannot run here: {0}")]
    StandIn(String),
    #[error("{0}")]
    Cargo(String),

    #[error("{run} failed ({status}).{output}\n{advice}")]
    Failed { run: String, status: ExitStatus, output: String, advice: &'static str },
    #[error("the server {run} {problem}")]
    Server { run: String, problem: String },
    #[error(
        "{run} was still running after {}, and was stopped. Give it a workload that ends, or raise \
         --timeout. If it is a server, name a command that drives it with --client", humantime::format_duration(*timeout)
    )]
    TimedOut { run: String, timeout: std::time::Duration },
    #[error(
        "the program hung in every try: {0}. It can do so without frozen kernels too, more often on \
         a slow or busy device. Try again when the device is idle"
    )]
    Hung(String),
    #[error(
        "interrupted; no bundle was changed. Run the same command again: with an assembly cache, a freeze resumes"
    )]
    Interrupted,
    #[error(
        "{0} never called frozen_kernels::install(). Add the frozen-kernels crate (on CubeCL 0.12, \
         frozen-kernels-cubecl-0-12), and put `let _kernels = frozen_kernels::install();` first in main"
    )]
    NotInstalled(String),
    #[error("{run} cannot use frozen kernels: {problem}")]
    Runtime { run: String, problem: String },
    #[error("{0} launched no kernel. Give it arguments or input that make it do its GPU work")]
    NothingLaunched(String),
    #[error("{run} launched kernels, but none that can be frozen for this target. {advice}")]
    NothingRecorded { run: String, advice: &'static str },
    #[error(
        "{run} needs driver calls that the stand-in lacks: {calls}. Freeze on a real card with \
         --target cuda, or skip those calls when frozen_kernels::is_stand_in()"
    )]
    Lacking { run: String, calls: String },
    #[error(
        "{run} used {found} instead of the stand-in driver. Something clears LD_PRELOAD and \
         LD_LIBRARY_PATH, such as sudo or a setuid bit; run the executable directly"
    )]
    Bypassed { run: String, found: String },
    #[error(
        "{} has no build id. Name the executable or library itself, linked with \
         RUSTFLAGS=\"-C link-arg=-Wl,--build-id\"", .0.display()
    )]
    NoBuildId(PathBuf),
}

/// The start of the name of the folder that holds a command's temporary files.
pub(crate) const TEMPORARY_PREFIX: &str = "freeze-kernels-";

fn is_temporary(path: &Path) -> bool {
    let Ok(below) = path.strip_prefix(std::env::temp_dir()) else { return false };
    below == Path::new("") || below.to_string_lossy().starts_with(TEMPORARY_PREFIX)
}

impl Error {
    /// Whether the command line or a file that stands for it is at fault, which is exit code 2.
    pub fn is_usage(&self) -> bool {
        use Error::*;
        matches!(
            self,
            Usage(_)
                | UnknownTarget { .. }
                | UnknownArchitecture(_)
                | UnknownRadeon(_)
                | RustTriple(_)
                | DriverTooOld { .. }
                | Mistake { .. }
        )
    }

    /// The label of the run, if it is the program or its client that failed.
    pub(crate) fn failed_run(&self) -> Option<&str> {
        match self {
            Self::Failed { run, .. } | Self::Server { run, .. } => Some(run),
            _ => None,
        }
    }

    pub(crate) fn io(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| match cause.kind() {
            io::ErrorKind::StorageFull if is_temporary(path) => Self::TemporaryFolderFull,
            _ => Self::Io { action, path: path.to_owned(), cause },
        }
    }

    pub(crate) fn bundle(path: &Path) -> impl FnOnce(frozen_kernels_bundle::Error) -> Self {
        move |cause| match cause {
            frozen_kernels_bundle::Error::Io(cause)
                if cause.kind() == io::ErrorKind::FileTooLarge =>
            {
                Self::io("write", path)(cause)
            }
            cause => Self::Bundle { path: path.to_owned(), cause },
        }
    }
}

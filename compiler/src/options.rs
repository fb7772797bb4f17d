//! What the caller of a freeze chooses, and is told meanwhile.

use crate::vary::Values;
use frozen_kernels_bundle::cuda::DriverVersion;
use std::num::NonZero;
use std::path::PathBuf;

/// How to freeze.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct FreezeOptions {
    /// The folder for the bundles. By default `<executable>.kernels`.
    pub out: Option<PathBuf>,
    /// Put the bundles into the executable, in place of a folder. One that holds some already gets
    /// them without this, unless there is an `out`.
    pub embed: bool,
    /// The driver to record as. By default the target's oldest, whose PTX all later ones load, with
    /// any newer call that the program makes.
    pub driver: Option<DriverVersion>,
    /// The assembler. By default the first that is installed.
    pub ptxas: Option<PathBuf>,
    /// Freeze without machine code.
    pub ptx_only: bool,
    /// Ship no libdevice beside the bundles.
    pub no_libdevice: bool,
    /// Keep what an existing bundle of the same build holds.
    pub append: bool,
    /// Drop the candidates that lost, on a real device or by a profile.
    pub prune: bool,
    /// Profiles, whose winners go into the bundles of their cards.
    pub profiles: Vec<PathBuf>,
    /// How many programs and assemblers run at once. By default one a core, if the memory allows.
    pub jobs: Option<NonZero<usize>>,
    /// A folder that keeps assembled code between freezes, and the work of one that ends midway.
    pub assembly_cache: Option<PathBuf>,
    /// Discard the work of an unfinished freeze, in place of resuming it.
    pub fresh: bool,
    /// Values to try first, such as those that were fruitful in the freeze of an earlier build.
    pub start_from: Vec<Values>,
}

/// What a freeze is doing.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Progress {
    /// A workload starts.
    Recording(String),
    /// A workload starts again, with other candidates winning.
    Replaying(String),
    /// A run that failed starts again, with nothing beside it.
    Retrying(String),
    /// An interrupted freeze goes on.
    Resuming,
    /// A run has ended, or a server's client.
    #[non_exhaustive]
    Runs {
        /// The runs so far.
        done: u64,
        /// The fewest that are still to come.
        left: u64,
        /// The distinct kernels that they have launched.
        kernels: u64,
    },
    /// This many distinct modules have been recorded so far.
    Found(u64),
    /// A kernel's module has been compiled.
    Compiled(String),
    /// Something that the user should know.
    Warning(String),
}

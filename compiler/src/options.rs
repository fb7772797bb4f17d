//! What the caller of a freeze chooses, and is told meanwhile.

use frozen_kernels_bundle::cuda::DriverVersion;
use std::num::NonZero;
use std::path::PathBuf;

/// How to freeze.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct FreezeOptions {
    /// The folder for the bundles. By default `<executable>.kernels`.
    pub out: Option<PathBuf>,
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
    /// How many programs and assemblers run at once. By default one a core.
    pub jobs: Option<NonZero<usize>>,
    /// A folder that keeps assembled code between freezes.
    pub assembly_cache: Option<PathBuf>,
}

/// What a freeze is doing.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Progress {
    /// A workload starts.
    Recording(String),
    /// A workload starts again, with other candidates winning.
    Replaying(String),
    /// This many distinct modules have been recorded so far.
    Found(u64),
    /// A kernel's module has been compiled.
    Compiled(String),
    /// Something that the user should know.
    Warning(String),
}

use crate::compile::Modules;
use crate::pack::Packed;
use crate::{Execution, ProfileUse, Progress, RangeCoverage};
use serde::Serialize;

/// What a freeze made.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct Frozen {
    /// The bundles.
    pub bundles: Vec<Packed>,
    /// How often `ptxas` was started: once for each module that the assembly cache lacked.
    pub ptxas_runs: u64,
    /// What the stand-in computed, in all runs.
    pub execution: Execution,
    /// What the profiles did for each of their cards.
    pub profiles: Vec<ProfileUse>,
    /// How much of each workload's ranges was run, as each card.
    pub coverage: Vec<RangeCoverage>,
}

impl Frozen {
    /// Warns of what the bundles lack.
    pub(super) fn new(
        bundles: Vec<Packed>,
        modules: &Modules,
        progress: &dyn Fn(Progress),
    ) -> Self {
        let warnings = bundles.iter().flat_map(|it| [it.shortfall(), it.unusable_kernels()]);
        warnings.flatten().map(Progress::Warning).for_each(progress);
        let ptxas_runs = modules.toolchains.all().map(|tools| tools.assembler_runs()).sum();
        Self { bundles, ptxas_runs, ..Self::default() }
    }
}

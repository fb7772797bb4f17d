//! CubeCL before and after the link phase takes it over.

use super::describe::Descriptions;
use super::launches::{self, LaunchTrace};
use super::store::InMemory;
use super::{
    backend, benchmarks, card_reads, config, lockstep, names, other_cubecl, store_contracts,
    throughputs, tuning,
};
use crate::error::Error;
use crate::version;
use cubecl_server::config::CubeClRuntimeConfig;
use frozen_kernels_bundle::{BuildId, Parameter, Reads, Verdict};
use frozen_kernels_host::session::{Candidates, Runtime};
use frozen_kernels_link::Program;
use frozen_kernels_link::adapter::{
    Cubecl, Exit, IsBenchmark, Needs, OtherCubecl, Peaks, Store, Stored, Trace,
};
use frozen_kernels_link::backend::Backend;
use std::sync::Arc;

pub struct Untouched {
    /// The configuration that the builder was given.
    pub config: Option<CubeClRuntimeConfig>,
}

impl Program for Untouched {
    type Error = Error;

    fn runtime(&self) -> Runtime {
        let (package, version) = (env!("CARGO_PKG_NAME").into(), env!("CARGO_PKG_VERSION").into());
        Runtime { package, version, cubecl: names::version() }
    }

    fn build(&self) -> Option<BuildId> {
        buildid::build_id().map(BuildId::new)
    }

    fn backends(&self) -> Vec<Box<dyn Backend>> {
        backend::all()
    }

    fn check(&self) -> Result<(), Error> {
        if !names::version().starts_with(version::SERVED) {
            return Err(Error::UnknownCubecl(names::version()));
        }
        // Opening a device reads the configuration too; only then does a device thread exist.
        if config::exists() && other_cubecl::has_device_threads() {
            return Err(Error::AlreadyStarted);
        }
        Ok(())
    }

    fn other_cubecl(&self) -> Option<String> {
        other_cubecl::in_our_place()
    }

    fn take_over(self, needs: Needs) -> Result<(Arc<dyn Cubecl>, Arc<dyn Store>), Error> {
        backend::introduce(config::own_folder().as_deref());
        let config::Adopted { was_caching, descriptions } = config::adopt(self.config, needs)?;
        let store = InMemory::take_over(was_caching);
        if (needs.tests_contracts || names::version() != version::TESTED)
            && let Some(contract) = store_contracts::first_broken(&store)
        {
            store.hand_back();
            return Err(Error::BrokenContract { cubecl: names::version(), contract });
        }
        if needs.watches_reads {
            card_reads::start_watching();
        }
        let benchmarks = benchmarks::probe();
        let attached = Attached { descriptions, benchmarks, is_in_lockstep: needs.lockstep };
        Ok((Arc::new(attached), Arc::new(store)))
    }
}

struct Attached {
    descriptions: Option<&'static Descriptions>,
    benchmarks: Option<IsBenchmark>,
    is_in_lockstep: bool,
}

impl Cubecl for Attached {
    fn observe(&self, launched: Box<dyn Fn(&'static str) + Send + Sync>) {
        if !self.is_in_lockstep {
            return launches::observe(launched);
        }
        launches::observe(Box::new(move |name| {
            launched(name);
            lockstep::wait_for_device_thread();
        }));
    }

    fn observe_compiling(&self, compiling: Box<dyn Fn() + Send + Sync>) {
        launches::observe_compiling(compiling);
    }

    fn trace(&self) -> Box<dyn Trace> {
        Box::new(LaunchTrace::start())
    }

    fn function_name(&self, launched: &str) -> String {
        names::function_name(launched)
    }

    fn start(&self) {
        // Once more, since the program may have set its logger since.
        super::store::explain_the_fallback();
        if let Some(log) = self.descriptions {
            log.start();
        }
    }

    fn values_of(&self, entry_point: &str) -> Vec<Parameter> {
        self.descriptions.map(|log| log.take(entry_point)).unwrap_or_default()
    }

    fn reads_of(&self, entry_point: &str) -> Reads {
        card_reads::of(entry_point).unwrap_or_else(Reads::unwatched)
    }

    fn holds_tunings(&self, namespace: &str) -> bool {
        tuning::owns(namespace)
    }

    fn table_at_ordinal(&self, namespace: &str, ordinal: usize) -> Option<String> {
        version::at_ordinal(namespace, ordinal)
    }

    fn read_tuning(&self, namespace: &str, value: Vec<u8>) -> Option<Verdict> {
        tuning::read(namespace, value)
    }

    fn candidates(&self, value: &[u8]) -> Option<Candidates> {
        tuning::candidates(value)
    }

    fn declined<'a>(&self, panic: &'a str) -> Option<&'a str> {
        tuning::declined(panic)
    }

    fn holds_throughputs(&self, namespace: &str) -> bool {
        throughputs::owns(namespace)
    }

    fn throughputs(&self, peaks: &Peaks) -> Vec<Stored> {
        throughputs::estimates(peaks)
    }

    fn reread_throughputs(&self, namespace: &str) {
        throughputs::reread(namespace);
    }

    fn is_benchmarking(&self) -> Option<bool> {
        self.benchmarks.map(|probe| probe())
    }

    fn write_tuning(&self, verdict: &Verdict, out: &mut [u8]) -> Option<()> {
        tuning::write(verdict, out)
    }

    fn is_at_work(&self) -> bool {
        other_cubecl::device_threads().any(|thread| thread.is_busy)
    }

    fn other_cubecl_at(&self, exit: Exit) -> Option<OtherCubecl> {
        other_cubecl::at(exit)
    }
}

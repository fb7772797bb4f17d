use super::*;
use crate::backend::{self, Target};
use crate::project::Workload;
use crate::project::vary::Values;
use frozen_kernels_bundle::{BuildId, Device, Manifest, Tuning, Verdict, cuda};
use std::sync::Mutex;

/// Gives these results in turn, and notes for each try its values and whether its cache is private.
struct Scripted(Mutex<Vec<RunResult>>, Mutex<Vec<(usize, bool)>>);

impl Launcher for Scripted {
    fn run(&self, spec: &RunSpec) -> Result<RunResult, Error> {
        self.1.lock().unwrap().push((spec.values.len(), spec.has_private_cache));
        Ok(self.0.lock().unwrap().remove(0))
    }
}

fn record(values: usize, script: Vec<RunResult>) -> (RunResult, Vec<(usize, bool)>) {
    let context = Context::new(None, &|_| ()).unwrap();
    let attached = Target::Attached(backend::ALL[0].name());
    let (workload, driver) = (Workload::default(), Target::driver_to_run(&[attached]).unwrap());
    let purpose =
        Purpose::Record { spool: context.scratch(), tunings: Tunings::new(), earlier: None };
    let mut spec = RunSpec::new(&workload, &*driver, purpose);
    spec.values = vec![Values::default(); values];
    let launcher = Scripted(script.into(), Mutex::default());
    (run(&launcher, &context, &mut spec).unwrap(), launcher.1.into_inner().unwrap())
}

fn hang_after_a_race() -> RunResult {
    let (arch, driver) = ("sm_86".parse().unwrap(), "12.0".parse().unwrap());
    let (card, compiler) = (cuda::Card::new("made up", 80), cuda::Compiler::Llvm);
    let device = Device::Cuda(cuda::Device { arch, card, compiler, driver });
    let manifest = Manifest::of(&device, BuildId::new(&[1]), "0.11.4");
    let verdict = Verdict::Race { winner: 0, viable: vec![0, 1] };
    let race = Tuning { table: "table".into(), subject: Vec::new(), verdict };
    let measured = [((manifest.build.clone(), race.key()), (manifest, race))].into();
    RunResult { hang: Some("stuck".into()), measured, ..RunResult::failure() }
}

fn failure_after_a_timing() -> RunResult {
    let mut result = RunResult::failure();
    result.trace.timed = true;
    result
}

#[test]
fn a_race_before_a_hang_outlasts_later_tries() {
    let script = vec![hang_after_a_race(), failure_after_a_timing(), RunResult::default()];
    let (result, tries) = record(1, script);
    assert_eq!(tries, [(1, false), (1, false), (1, true)]);
    assert!(result.status.success() && result.measured.len() == 1);
}

#[test]
fn a_server_that_hangs_credits_no_race_to_another_value() {
    let (result, tries) = record(5, vec![hang_after_a_race(), RunResult::default()]);
    assert_eq!(tries, [(5, false), (1, false)]);
    assert!(result.measured.is_empty());
}
